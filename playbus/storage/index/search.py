"""Search by meaning and by keyword. The index catches up first, and only nominates: the ledger has the last word."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

from playbus.core.delivery.keywords import blend, term_set, terms
from playbus.errors import SettingsError, UnavailableError
from playbus.models.embedder import Embedder
from playbus.schemas.playbooks import Strategy
from playbus.storage.database import chunks
from playbus.storage.index.nominees import Nominees, point_of, searchable
from playbus.storage.index.protocol import Index, Point, point_id
from playbus.storage.index.vectors import Space
from playbus.storage.ledger import Ledger

_STRATEGIES_PER_STEP = 512
# How many strategies meaning and keywords each put forward, at least. Up to this limit, scores do not depend on it.
_NOMINEES = 40
# How many of its quoted requests a rule's whole text counts for.
_WEIGHT_OF_WHOLE = 2


class Search:
    """Finds the rules of a playbook that are nearest to a text.

    With `follow`, it takes up whichever model made the ledger's vectors. Without, it refuses any but `embedder`.
    """

    def __init__(
        self, ledger: Ledger, embedder: Embedder, open_index: Callable[[Space], Index], *, follow: bool = False
    ) -> None:
        self._ledger, self._embedder, self._open_index, self._follows = ledger, embedder, open_index, follow
        self._open: tuple[Space, Index] | None = None
        self._lock = threading.RLock()

    def nearest(
        self, playbook_id: str, query: str, limit: int, accept: Callable[[Strategy], bool]
    ) -> list[tuple[Strategy, float]]:
        """By meaning alone, with cosines. Fills `limit` whenever that many strategies are accepted."""
        return self.nearest_many(playbook_id, [query], limit, accept)[0]

    def nearest_many(
        self, playbook_id: str, texts: Sequence[str], limit: int, accept: Callable[[Strategy], bool]
    ) -> list[list[tuple[Strategy, float]]]:
        return self._nearest(playbook_id, lambda space: self._embed(space, list(texts)), limit, accept) if texts else []

    def neighbours(
        self, playbook_id: str, strategies: Sequence[Strategy], limit: int, accept: Callable[[Strategy], bool]
    ) -> list[list[tuple[Strategy, float]]]:
        """As `nearest_many` for their patterns, but with the vectors that the ledger holds."""
        return self._nearest(playbook_id, lambda space: self._vectors(space, playbook_id, strategies), limit, accept)

    def find(
        self, playbook_id: str, query: str, limit: int, accept: Callable[[Strategy], bool]
    ) -> list[tuple[Strategy, float]]:
        """By meaning and by keyword, with scores from 0 to 1. Fills `limit` like `nearest`."""
        keywords = terms(query)
        with self._caught_up(playbook_id) as (space, index):
            check_space(space, self._embedder.name, self._embedder.size)
            nominees, wanted = Nominees(self._ledger.vectors, playbook_id, space.model, accept), max(limit, _NOMINEES)
            # The model needs no interpreter while it runs, so the keywords' half is done in the meantime.
            with self._embedder.embedding(_as_words(query)) as embedded:
                matching = nominees.best(wanted, partial(index.matching, playbook_id, keywords))[0] if keywords else []
                known = {hit.point_id: _terms(nominees[hit]) for hit in matching}
                vector = embedded()
            (near,) = nominees.best(wanted, partial(index.nearest, playbook_id, vector))
            cosines = {hit.point_id: hit.score for hit in near}
            others = [hit for hit in matching if hit.point_id not in cosines]
            if others:
                cosines |= index.cosines(vector, [hit.point_id for hit in others])
        hits = [hit for hit in near + others if hit.point_id in cosines]
        texts = [known.get(hit.point_id) or _terms(nominees[hit]) for hit in hits]
        scores = blend(keywords, texts, [cosines[hit.point_id] for hit in hits])
        return sorted(zip((nominees[hit] for hit in hits), scores, strict=True), key=lambda pair: -pair[1])[:limit]

    def catch_up(self, playbook_id: str) -> None:
        """Points are only ever added, so a stale writer can do no more than make the next one repeat some work."""
        with self._index() as (space, index):
            watermark = index.watermark(playbook_id)
            playbook = self._ledger.playbooks.get(playbook_id)
            if playbook is None or playbook.revision == watermark:
                return
            # An index ahead of the ledger has outlived a restore, and nothing it says about its progress holds.
            changed = self._ledger.strategies.all(
                playbook_id, after_revision=watermark if watermark < playbook.revision else 0
            )
            for strategies in chunks(changed, _STRATEGIES_PER_STEP):
                vectors = self._vectors(space, playbook_id, strategies)
                points = [
                    Point(point_of(space.model, playbook_id, strategy), strategy.id, vector, _terms(strategy))
                    for strategy, vector in zip(strategies, vectors, strict=True)
                ]
                index.add(playbook_id, points)
            index.set_watermark(playbook_id, playbook.revision)

    def forget(self, playbook_id: str) -> None:
        """Needs no model, and works whichever embedder is set."""
        if space := self._ledger.vectors.space():
            with self._index(space) as (_, index):
                index.remove(playbook_id)

    def rebuild(self) -> None:
        """Embed everything again with the embedder that is set now, into a new index."""
        with self._lock:
            if old := self._ledger.vectors.space():
                self._follow(old)
            size = self._embedder.size  # fails before anything is thrown away, if the model cannot be had
            if old:
                with self._index(old) as (_, index):
                    index.destroy()
                    self._open = None
            self._ledger.vectors.claim(self._embedder.name, size, replace=True)
            for playbook in self._ledger.playbooks.all():
                self.catch_up(playbook.id)

    def close(self) -> None:
        with self._lock:
            if self._open:
                index, self._open = self._open[1], None
                index.close()

    def _nearest(
        self,
        playbook_id: str,
        vectors: Callable[[Space], Sequence[Sequence[float]]],
        limit: int,
        accept: Callable[[Strategy], bool],
    ) -> list[list[tuple[Strategy, float]]]:
        with self._caught_up(playbook_id) as (space, index):
            nominees = Nominees(self._ledger.vectors, playbook_id, space.model, accept)
            found = nominees.best(limit, *(partial(index.nearest, playbook_id, vector) for vector in vectors(space)))
        return [[(nominees[hit], hit.score) for hit in hits] for hits in found]

    @contextmanager
    def _caught_up(self, playbook_id: str) -> Iterator[tuple[Space, Index]]:
        with self._lock:
            space, revision = self._ledger.vectors.state(playbook_id)
            with self._index(self._usable(space)) as (_, index):
                behind = revision != index.watermark(playbook_id)
            if behind:
                self.catch_up(playbook_id)
            assert self._open
            with self._index(self._open[0]) as opened:
                yield opened

    @contextmanager
    def _index(self, space: Space | None = None) -> Iterator[tuple[Space, Index]]:
        with self._lock:
            space = space or self._usable(self._ledger.vectors.space())
            if self._open is None or self._open[0] != space:
                self.close()
                self._open = space, self._open_index(space)
            try:
                yield self._open
            except UnavailableError:
                # Opening it again makes the collection anew, should the server have come back empty.
                with suppress(UnavailableError):
                    self.close()
                raise

    def _usable(self, space: Space | None) -> Space:
        space = space or self._ledger.vectors.claim(self._embedder.name, self._embedder.size)
        self._follow(space)
        check_space(space, self._embedder.name)
        return space

    def _follow(self, space: Space) -> None:
        if self._follows and space.model != self._embedder.name:
            self._embedder = Embedder(space.model)

    def _vectors(self, space: Space, playbook_id: str, strategies: Sequence[Strategy]) -> list[Sequence[float]]:
        """Kept in the ledger by pattern, so that a new tag makes a new point without a new embedding."""
        rules = {point_id(playbook_id, s.id, _as_words(s.pattern), space.model): s for s in strategies}
        vectors = self._ledger.vectors.get(playbook_id, rules)
        if missing := [id for id in rules if id not in vectors]:
            new = dict(zip(missing, self._embed_rules(space, [rules[id] for id in missing]), strict=True))
            self._ledger.vectors.put(playbook_id, new)
            vectors |= new
        return [vectors[id] for id in rules]

    def _embed_rules(self, space: Space, rules: list[Strategy]) -> list[list[float]]:
        """A vector for each rule. It is averaged with those of the requests that it quotes, so like ones find it."""
        texts = [[rule.pattern] * _WEIGHT_OF_WHOLE + rule.example_requests for rule in rules]
        distinct = list(dict.fromkeys(chain.from_iterable(texts)))
        vectors = dict(zip(distinct, self._embed(space, distinct), strict=True))
        return [_mean([vectors[text] for text in own]) if len(set(own)) > 1 else vectors[own[0]] for own in texts]

    def _embed(self, space: Space, texts: list[str]) -> list[list[float]]:
        check_space(space, self._embedder.name, self._embedder.size)
        return self._embedder.embed([_as_words(text) for text in texts])


def check_space(space: Space, model: str, size: int | None = None) -> None:
    if model == space.model and size in (None, space.size):
        return
    other = f"{model} ({size} dimensions)" if size else model
    raise SettingsError(
        f"the index holds vectors of {space.model} ({space.size} dimensions), but PLAYBUS_EMBEDDER is {other}; "
        "set it back, or run `playbus rebuild` to embed everything with the new model"
    )


def _as_words(text: str) -> str:
    """Tool names are embedded as the words that they are made of."""
    return text.replace("_", " ").replace("`", "")


def _mean(vectors: list[list[float]]) -> list[float]:
    """Of length 1, like each of them."""
    total = [math.fsum(column) for column in zip(*vectors, strict=True)]
    length = math.hypot(*total) or 1.0
    return [value / length for value in total]


def _terms(strategy: Strategy) -> frozenset[str]:
    return term_set(searchable(strategy))
