"""The index's contract, on Qdrant Edge and through qdrant-client; and search on top of each."""

import asyncio
import uuid
from functools import partial

import pytest
from qdrant_client import QdrantClient

from playbus.errors import SettingsError, UnavailableError
from playbus.models.embedder import Embedder
from playbus.schemas.messages import Stage
from playbus.service import playbooks
from playbus.storage.edge_index import EdgeIndex
from playbus.storage.index import Point, point_id
from playbus.storage.search import Search
from playbus.storage.server_index import ServerIndex
from playbus.streams.embedded import EmbeddedRunner
from playbus.streams.progress import Progress
from playbus.workers.deduplicator import Deduplicator
from tests.support import erring, fails, learn, ok, run, wire
from tools.servers import free_port

pytestmark = pytest.mark.filterwarnings("ignore:Payload indexes have no effect")

THREE = [
    *erring(1, 2, tool="pay", error="card declined"),
    *erring(3, 4, tool="book", error="no seats left on the plane"),
    *erring(5, 6, tool="deploy", error="disk is full"),
]


@pytest.fixture
def open_server(qdrant_url):
    """Every index that this opens is on the same server."""
    client = QdrantClient(url=qdrant_url) if qdrant_url else QdrantClient(":memory:")
    client.close = lambda: None
    prefix = uuid.uuid4().hex
    return lambda name, size: ServerIndex(client, f"{prefix}-{name}", size)


@pytest.fixture(params=["edge", "client"])
def open_index(request, tmp_path):
    return partial(EdgeIndex, tmp_path / "index") if request.param == "edge" else request.getfixturevalue("open_server")


@pytest.fixture
def search(parts, embedder, open_index):
    return parts._once(
        "search", lambda: Search(parts.ledger, embedder, lambda space: open_index(space.epoch, space.size))
    )


def point(name, *vector):
    return Point(point_id(name), name, vector)


def found(parts, query, limit=10):
    return [strategy["section"] for strategy in playbooks.search(parts, "p", query, limit=limit)]


def test_the_nearest_points_of_one_playbook_come_first(open_index):
    index = open_index("space", 2)
    index.add("a", [point("east", 1, 0), point("north", 0, 1), point("between", 1, 1)])
    index.add("a", [point("east", 1, 0)])
    index.add("b", [point("other", 1, 0)])
    index.set_watermark("a", 3)
    hits = index.nearest("a", [1, 0.1], 10)
    assert [(hit.strategy_id, hit.point_id) for hit in hits] == [(n, point_id(n)) for n in ("east", "between", "north")]
    assert hits[0].score == pytest.approx(0.995, abs=0.001)
    assert len(index.nearest("a", [1, 0], 2)) == 2
    index.close()


def test_points_and_watermarks_last_until_they_are_removed(open_index):
    index = open_index("space", 2)
    for playbook in "ab":
        index.add(playbook, [point(playbook, 1, 0)])
        index.set_watermark(playbook, 7)
    index.remove("a")
    index.close()
    index = open_index("space", 2)
    assert [(index.watermark(p), len(index.nearest(p, [1, 0], 5))) for p in "ab"] == [(0, 0), (7, 1)]
    index.destroy()
    index = open_index("space", 2)
    assert index.watermark("b") == 0
    index.close()


def test_an_edge_folder_in_use_is_left_alone_and_a_free_one_is_reused(tmp_path):
    first, second = EdgeIndex(tmp_path, "space", 2), EdgeIndex(tmp_path, "space", 2)
    first.set_watermark("a", 1)
    assert second.watermark("a") == 0
    first.close()
    third = EdgeIndex(tmp_path, "space", 2)
    assert third.watermark("a") == 1
    second.close()
    third.close()


def test_a_damaged_edge_folder_starts_empty(tmp_path):
    index = EdgeIndex(tmp_path, "space", 2)
    index.set_watermark("a", 1)
    index.close()
    for file in tmp_path.rglob("*.json"):
        file.write_text("{")
    index = EdgeIndex(tmp_path, "space", 2)
    assert index.watermark("a") == 0
    index.close()


def test_a_server_that_is_away_is_an_outage():
    with pytest.raises(UnavailableError, match="Qdrant server"):
        ServerIndex(QdrantClient(url=f"http://127.0.0.1:{free_port()}", check_compatibility=False), "c", 2)


@pytest.mark.usefixtures("search")
def test_search_finds_by_meaning_and_fills_its_limit_with_active_rules(parts):
    candidates = [record for n in "abcdefghijklmnopqrst" for record in erring(n, tool=f"pay_{n}", error="card refused")]
    learn(parts, THREE + candidates)
    assert found(parts, "the flight is sold out", 1) == ["book"]
    assert found(parts, "my card was refused", 3)[0] == "pay"
    assert len(found(parts, "my card was refused", 3)) == 3


@pytest.mark.usefixtures("search")
def test_deleted_and_retired_text_is_gone_from_search(parts):
    """Fault 22."""
    learn(parts, THREE)
    assert len(found(parts, "card")) == 3
    playbooks.review(parts, "p", approve=[], reject=["pay-00001"])
    assert sorted(found(parts, "card")) == ["book", "deploy"]
    old_id = parts.playbook("p").id
    playbooks.delete(parts, "p")
    assert parts.search.nearest(old_id, "card", 5, lambda _: True) == []
    learn(parts, erring(1, 2, tool="other"))
    assert found(parts, "card") == ["other"]


def test_an_embedder_that_fails_in_the_middle_of_a_batch_loses_nothing(parts, search, embedder, monkeypatch):
    """Fault 11, with failures enough that the worker, not only the embedder, has to try again."""
    embedder.size  # noqa: B018 (loads the model)
    encode, failures = embedder._model.encode, [RuntimeError("out of memory")] * 4

    def flaky(texts, **options):
        if len(texts) > 1 and "seats" in texts[0] + texts[1] and failures:
            raise failures.pop()
        return encode(texts, **options)

    monkeypatch.setattr(embedder._model, "encode", flaky)
    parts.queue.send([wire(record) for record in THREE])
    stages = [parts.worker(Stage.REFLECTOR), parts.worker(Stage.CURATOR), Deduplicator(parts.ledger, search)]
    runner = EmbeddedRunner(parts.queue, stages, 100, Progress(Stage))
    asyncio.run(runner.step())
    assert parts.queue.lag()[Stage.DEDUPLICATOR] == 6
    asyncio.run(runner.step())
    assert (failures, parts.queue.lag()[Stage.DEDUPLICATOR], parts.ledger.dead_letters.count()) == ([], 0, 0)
    monkeypatch.setattr(search, "catch_up", lambda _: None)
    assert [s["evidence_count"] for s in playbooks.search(parts, "p", "error", limit=10)] == [2, 2, 2]


def test_a_stale_writer_cannot_damage_a_shared_index(parts, embedder, open_server):
    fresh = Search(parts.ledger, embedder, lambda space: open_server(space.epoch, space.size))

    def open_stalling(space):
        index = open_server(space.epoch, space.size)

        def add(*arguments, add=index.add):
            # While this writer holds the old text, the rule is reworded, another is added, and both are indexed.
            mended = run(7, fails("pay", "card declined", id="W1"), ok("pay", id="#W1"))
            learn(parts, [mended, *erring(8, 9, tool="print", error="out of paper")])
            fresh.catch_up(playbook_id)
            add(*arguments)

        index.add = add
        return index

    learn(parts, THREE)
    playbook_id = parts.playbook("p").id
    Search(parts.ledger, embedder, open_stalling).catch_up(playbook_id)
    hits = [strategy for strategy, _ in fresh.nearest(playbook_id, "card declined", 10, lambda _: True)]
    assert sorted(strategy.section for strategy in hits) == ["book", "deploy", "pay", "print"]
    assert "leading `#`" in hits[0].pattern


@pytest.mark.parametrize("size", [384, 128])
def test_another_embedder_is_refused_until_a_rebuild(parts, search, embedder, open_index, tmp_path, size):
    """Fault 18. The other model is the real one, saved to a folder with a layer added."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Dense

    learn(parts, THREE)
    assert found(parts, "card", 1) == ["pay"]
    search.close()
    SentenceTransformer(modules=[*embedder._model.children(), Dense(384, size)]).save(str(tmp_path / "other"))
    other = Search(parts.ledger, Embedder(str(tmp_path / "other")), lambda space: open_index(space.epoch, space.size))
    ask = partial(other.nearest, parts.playbook("p").id, "card declined", 1, lambda _: True)
    with pytest.raises(SettingsError, match=r"all-MiniLM-L6-v2 \(384 dimensions\).*/other.*`playbus rebuild`"):
        ask()
    other.rebuild()
    assert ask()[0][0].section == "pay"
    other.close()
    with pytest.raises(SettingsError):
        found(parts, "card")
