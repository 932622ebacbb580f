"""Talking to Kafka through aiokafka: logging in, creating topics, producing, and reading offsets."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import IllegalOperation, KafkaError, TopicAlreadyExistsError, for_code
from aiokafka.partitioner import DefaultPartitioner

from playbus.errors import SettingsError, UnavailableError, first_line
from playbus.schemas.base import now
from playbus.schemas.messages import CONSUMES, Message, Stage, Topic
from playbus.settings import Settings
from playbus.streams.loop import LoopThread

CONNECT_SECONDS = 10
_SEND_SECONDS = 30
_MOST_MARKERS = 5
_MONTH_MS = str(30 * 24 * 3600 * 1000)
# The open segment is never compacted, and a subscriber that joins reads all of it.
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": "3600000", "segment.bytes": "33554432"}

# It logs each failed attempt. In an agent that has set up no logging, that would flood stderr.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def topic_name(settings: Settings, topic: Topic) -> str:
    return f"{settings.topic_prefix}.{topic}"


def group_name(settings: Settings, stage: Stage) -> str:
    return f"{settings.topic_prefix}.{stage}"


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    """A CA or a certificate implies TLS: forgetting the switch must not send a password in the clear."""
    if not (settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file):
        return None
    setting = "PLAYBUS_KAFKA_CA_FILE"
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            setting = "PLAYBUS_KAFKA_CERT_FILE or PLAYBUS_KAFKA_KEY_FILE"
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    except OSError as error:
        raise SettingsError(f"{setting}: {error.strerror or first_line(error)}") from None
    return context


def client_options(settings: Settings) -> dict[str, Any]:
    context = tls_context(settings)
    protocol = "SSL" if context else "PLAINTEXT"
    options = {"bootstrap_servers": settings.kafka, "client_id": "playbus", "ssl_context": context}
    if not (settings.kafka_username and settings.kafka_password):
        return options | {"security_protocol": protocol}
    return options | {
        "security_protocol": f"SASL_{protocol}",
        "sasl_mechanism": settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password.get_secret_value(),
    }


@asynccontextmanager
async def kafka_errors(settings: Settings, seconds: float) -> AsyncIterator[None]:
    """aiokafka retries some calls for ever, so each gets a deadline."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (KafkaError, OSError) as error:
        cause = f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else first_line(error)
        if "bootstrap" in cause:
            cause = "no broker accepted the connection; check PLAYBUS_KAFKA and the TLS and SASL settings"
        raise UnavailableError(f"cannot use Kafka at {settings.kafka}: {cause}") from error


def as_message(topic: Topic, record: Any) -> Message:
    """From a record of aiokafka's or a message of Faust's. Any producer may have written its key and headers."""
    pairs = record.headers.items() if isinstance(record.headers, dict) else record.headers or ()
    headers = {name: (value or b"").decode(errors="replace") for name, value in pairs}
    seconds = record.timestamp / 1000 if isinstance(record.timestamp, int) else record.timestamp
    at = datetime.fromtimestamp(seconds, UTC) if seconds and 0 < seconds < 2**35 else now()
    position = f"{record.topic}[{record.partition}]@{record.offset}"
    return Message(topic, (record.key or b"").decode(errors="replace"), record.value, headers, position, at)


async def close_quietly(closing: Any) -> None:
    """Closing waits for a broker that may be gone."""
    with suppress(KafkaError, OSError, AttributeError):
        await asyncio.wait_for(closing, 3)


class Admin:
    """Topics and offsets. Connects on first use, and again after a failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients: tuple[AIOKafkaAdminClient, AIOKafkaConsumer] | None = None

    async def create_topics(self) -> None:
        """Those that exist are left as they are, so an operator may create them with other settings."""
        async with self._connected(_SEND_SECONDS) as (admin, _):
            names = {topic_name(self._settings, topic): topic for topic in Topic}
            if missing := sorted(names.keys() - set(await admin.list_topics())):
                replicas = min(3, len((await admin.describe_cluster())["brokers"]))
                safety = {"min.insync.replicas": str(max(1, replicas - 1))}
                wanted = [
                    NewTopic(
                        name,
                        self._settings.partitions,
                        replicas,
                        topic_configs=safety
                        | (_COMPACTED if names[name] is Topic.SNAPSHOTS else {"retention.ms": _MONTH_MS}),
                    )
                    for name in missing
                ]
                for name, code, *_ in (await admin.create_topics(wanted)).topic_errors:
                    if code not in (0, TopicAlreadyExistsError.errno):
                        raise SettingsError(f"Kafka refused to create the topic {name}: {for_code(code).__name__}")
                while names.keys() - set(await admin.list_topics()):
                    await asyncio.sleep(0.1)

    async def lag(self, stage: Stage) -> dict[int, int]:
        """By partition."""
        async with self._connected(CONNECT_SECONDS) as (admin, probe):
            partitions = await self._partitions(admin, CONSUMES[stage])
            if not partitions:
                return {}
            first, end = await probe.beginning_offsets(partitions), await probe.end_offsets(partitions)
            committed = await self._committed(admin, stage) if any(end.values()) else {}
            start = {p: max(first[p], committed[p].offset if p in committed else 0) for p in partitions}
            return {p.partition: await self._events_between(probe, p, start[p], end[p]) for p in partitions}

    @staticmethod
    async def _events_between(probe: AIOKafkaConsumer, partition: TopicPartition, start: int, end: int) -> int:
        """The marker that ends a producer's transaction takes an offset too, and would look like lag for ever."""
        if not 0 < end - start <= _MOST_MARKERS:
            return max(0, end - start)
        probe.assign([partition])
        probe.seek(partition, start)
        events = 0
        while await probe.position(partition) < end:
            events += sum(record.offset < end for record in (await probe.getmany(timeout_ms=20)).get(partition, []))
        probe.unsubscribe()
        return events

    async def is_compacted(self, topic: Topic) -> bool:
        from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

        resource = ConfigResource(ConfigResourceType.TOPIC, topic_name(self._settings, topic), {"cleanup.policy": None})
        async with self._connected(CONNECT_SECONDS) as (admin, _):
            (response,) = await admin.describe_configs([resource])
        return any(entry[1] == "compact" for entry in response.resources[0][4])

    async def members(self, stage: Stage) -> int:
        async with self._connected(_SEND_SECONDS) as (admin, _):
            await self._committed(admin, stage)
            (response,) = await admin.describe_consumer_groups([group_name(self._settings, stage)])
        return len(response.groups[0][5])

    async def rewind(self, stage: Stage) -> None:
        """Make a stage read its topic again from the start. Kafka allows that only while none of its workers runs."""
        await self.create_topics()
        if await self.members(stage):
            raise SettingsError(f"a {stage} is running, or has only just been killed; stop them all first")
        async with self._connected(_SEND_SECONDS) as (admin, probe):
            group = group_name(self._settings, stage)
            partitions = await self._partitions(admin, CONSUMES[stage])
            consumer = AIOKafkaConsumer(**client_options(self._settings), group_id=group, enable_auto_commit=False)
            try:
                await consumer.start()
                consumer.assign(partitions)
                await consumer.commit(await probe.beginning_offsets(partitions))
            finally:
                await close_quietly(consumer.stop())

    async def close(self) -> None:
        clients, self._clients = self._clients, None
        if clients:
            await close_quietly(clients[0].close())
            await close_quietly(clients[1].stop())

    async def _committed(self, admin: AIOKafkaAdminClient, stage: Stage) -> Any:
        while True:
            try:
                return await admin.list_consumer_group_offsets(group_name(self._settings, stage))
            except KafkaError as error:
                # A new or restarted broker takes a moment to load its groups.
                if "Coordinator" not in type(error).__name__ and "GroupLoad" not in type(error).__name__:
                    raise
                await asyncio.sleep(0.2)

    async def _partitions(self, admin: AIOKafkaAdminClient, topic: Topic) -> list[TopicPartition]:
        name = topic_name(self._settings, topic)
        if name not in await admin.list_topics():
            return []
        (described,) = await admin.describe_topics([name])
        return [TopicPartition(name, partition["partition"]) for partition in described["partitions"]]

    @asynccontextmanager
    async def _connected(self, seconds: float) -> AsyncIterator[tuple[AIOKafkaAdminClient, AIOKafkaConsumer]]:
        try:
            if self._clients is None:
                options = client_options(self._settings)
                self._clients = AIOKafkaAdminClient(**options), AIOKafkaConsumer(**options, fetch_max_wait_ms=10)
                async with kafka_errors(self._settings, CONNECT_SECONDS):
                    await self._clients[0].start()
                    await self._clients[1].start()
            async with kafka_errors(self._settings, seconds):
                yield self._clients
        except BaseException:
            await self.close()
            raise


class Producer:
    """Idempotent, and awaited to the broker's acknowledgement: Faust's own producer is neither.

    With a transactional id, each `send` is all or nothing, and `open` fences every earlier holder of that id.
    """

    def __init__(self, settings: Settings, transactional_id: str | None = None) -> None:
        self._settings, self._transactional_id = settings, transactional_id
        self._producer: AIOKafkaProducer | None = None

    async def open(self) -> AIOKafkaProducer:
        if self._producer is None:
            admin = Admin(self._settings)
            await admin.create_topics()
            await admin.close()
            self._producer = AIOKafkaProducer(
                **client_options(self._settings),
                enable_idempotence=True,
                transactional_id=self._transactional_id,
                transaction_timeout_ms=_SEND_SECONDS * 1000,
                max_batch_size=262_144,
                linger_ms=2,
            )
            async with self._discarding_on_failure():
                await self._producer.start()
        return self._producer

    async def send(self, messages: Sequence[Message]) -> None:
        if not messages:
            return
        if self._transactional_id and self._producer is None:
            # Opening here would fence a newer publisher on behalf of events that were read before it began.
            raise UnavailableError("the publisher lost its connection to Kafka")
        producer = await self.open()
        async with self._discarding_on_failure():
            if self._transactional_id:
                await producer.begin_transaction()
            await self._deliver(producer, messages)
            if self._transactional_id:
                await producer.commit_transaction()

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # `stop` would first flush, for ever if the broker is gone. What is unsent has not been acknowledged.
            producer._message_accumulator.fail_all(KafkaError("the producer was closed"))
            await close_quietly(producer.stop())
            await close_quietly(producer._sender.close())
            await close_quietly(producer.client.close())

    async def _deliver(self, producer: AIOKafkaProducer, messages: Iterable[Message]) -> None:
        deliveries = []
        partitioner = DefaultPartitioner()
        partitions: dict[str, list[int]] = {}
        for message in messages:
            name = topic_name(self._settings, message.topic)
            if name not in partitions:
                partitions[name] = sorted(await producer.partitions_for(name))
            delivery = await producer.send(
                name,
                message.value,
                message.key.encode(),
                partition=partitioner(message.route.encode(), partitions[name], partitions[name]),
                headers=[(header, value.encode()) for header, value in message.headers.items()],
            )
            # Once one has failed, nobody else will ask the rest how they ended.
            delivery.add_done_callback(lambda done: done.cancelled() or done.exception())
            deliveries.append(delivery)
        for delivery in deliveries:
            await delivery

    @asynccontextmanager
    async def _discarding_on_failure(self) -> AsyncIterator[None]:
        try:
            async with kafka_errors(self._settings, _SEND_SECONDS):
                try:
                    yield
                except (IllegalOperation, AssertionError) as error:
                    # What aiokafka raises when it is used after its sender has been fenced in the background.
                    raise UnavailableError("the producer was fenced, or its transaction timed out") from error
        except BaseException:
            await self.close()
            raise


class KafkaBus:
    """For callers without an event loop."""

    def __init__(self, settings: Settings) -> None:
        self.loop = LoopThread("playbus-kafka")
        self.admin = Admin(settings)
        self._producer = Producer(settings)
        self._turn = asyncio.Lock()

    def send(self, messages: Sequence[Message]) -> None:
        self.loop.run(self._send(messages))

    def lag(self) -> dict[Stage, int]:
        return self.loop.run(self._lag())

    def close(self) -> None:
        self.loop.run(self._producer.close())
        self.loop.run(self.admin.close())
        self.loop.close()

    async def _send(self, messages: Sequence[Message]) -> None:
        async with self._turn:
            await self._producer.send(messages)

    async def _lag(self) -> dict[Stage, int]:
        async with self._turn:
            return {stage: sum((await self.admin.lag(stage)).values()) for stage in CONSUMES}
