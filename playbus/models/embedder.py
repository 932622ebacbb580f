"""Turns texts into vectors: the default model runs on ONNX Runtime, and any other on sentence-transformers."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

from playbus.errors import UnavailableError, first_line
from playbus.models.loading import from_sentence_transformers, is_exiting, load_once
from playbus.models.quantised import Quantised, is_quantised
from playbus.settings import DEFAULT_EMBEDDER

_ATTEMPTS = 3


class Embedder:
    """An embedding model, loaded on first use. `name` is a model on the Hugging Face hub, or a folder."""

    def __init__(self, name: str = DEFAULT_EMBEDDER) -> None:
        self.name = name

    @cached_property
    def size(self) -> int:
        return len(self.embed(["size"])[0])

    def embed(self, texts: list[str]) -> list[list[float]]:
        """One vector for each text. Raises UnavailableError unless every text gets one."""
        for _ in range(_ATTEMPTS):
            try:
                vectors = self._model.encode(texts)
            except (RuntimeError, MemoryError, OSError) as error:
                cause = first_line(error)
            else:
                # Qdrant Edge would store a NaN, and then rank it anywhere.
                if all(math.isfinite(sum(vector)) for vector in vectors):
                    return vectors
                cause = "it returned a vector that is not finite"
        raise UnavailableError(f"the embedder {self.name} failed: {cause}")

    @contextmanager
    def embedding(self, text: str) -> Iterator[Callable[[], list[float]]]:
        """Embed a text on another thread while the block runs. It gives a function that waits for the vector."""

        def vector() -> list[float]:
            return self.embed([text])[0]

        if is_exiting():
            yield vector
        else:
            with ThreadPoolExecutor(1, "playbus-embedder") as pool:
                yield pool.submit(vector).result

    @cached_property
    def _model(self) -> "Quantised | _OnTorch":
        if is_quantised(self.name):
            return load_once(Quantised, self.name, "PLAYBUS_EMBEDDER")
        return load_once(_OnTorch, self.name, "PLAYBUS_EMBEDDER")


class _OnTorch:
    """An embedding model that sentence-transformers runs."""

    def __init__(self, name: str) -> None:
        self.network = from_sentence_transformers("SentenceTransformer", name)
        self._in_use = threading.Lock()  # a tokenizer of transformers serves one thread at a time

    def encode(self, texts: list[str]) -> list[list[float]]:
        with self._in_use:
            return list(self.network.encode(texts, normalize_embeddings=True, show_progress_bar=False).tolist())
