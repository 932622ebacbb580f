"""Whether two rules are the same, in conflict or distinct, decided without an LLM."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from playbus.errors import UnavailableError, first_line
from playbus.learning.curation import text_key
from playbus.models.embedder import Embedder, load_model

DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
NOMINATE = 0.5


@dataclass(frozen=True)
class Verdict:
    relation: Literal["same", "conflict", "distinct"]
    sure: bool
    reason: str


class Judge:
    def __init__(self, embedder: Embedder, model: str = DEFAULT_MODEL) -> None:
        self.embedder = embedder
        self.name = model

    def compare(self, pairs: Sequence[tuple[str, str]], cosines: Sequence[float] | None = None) -> list[Verdict]:
        return [self._one(a, b, cosines[at] if cosines else None) for at, (a, b) in enumerate(pairs)]

    def _one(self, a: str, b: str, cosine: float | None) -> Verdict:
        if text_key(a) == text_key(b):
            return Verdict("same", True, "The texts are equal.")
        if cosine is None:
            cosine = sum(x * y for x, y in zip(*self.embedder.embed([a, b]), strict=True))
        if cosine < NOMINATE:
            return Verdict("distinct", True, "They are about different things.")
        if not (a + b).isascii() or re.findall(r"\d+", a) != re.findall(r"\d+", b):
            return Verdict("distinct", True, "They differ in a detail.")
        try:
            best = self._model.predict([(a, b), (b, a)], show_progress_bar=False).argmax(axis=1).tolist()
        except (RuntimeError, MemoryError, OSError) as error:
            raise UnavailableError(f"the judge {self.name} failed: {first_line(error)}") from error
        labels = {self._model.model.config.id2label[label].lower() for label in best}
        if labels == {"entailment"}:
            return Verdict("same", True, "Each follows from the other.")
        if labels == {"contradiction"}:
            return Verdict("conflict", False, "They seem to contradict each other.")
        return Verdict("distinct", False, "Neither clearly follows from the other.")

    @cached_property
    def _model(self) -> Any:
        return load_model("CrossEncoder", self.name, "PLAYBUS_JUDGE")
