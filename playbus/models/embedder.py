"""Texts to vectors, with sentence-transformers."""

import logging
import math
import os
import threading
from functools import cached_property
from typing import Any

from playbus.errors import UnavailableError, first_line

_ATTEMPTS = 3
_LOADING = threading.Lock()  # transformers patches torch globally while it loads a model


class Embedder:
    """`name` is a model on the Hugging Face hub, or a folder. Importing torch takes seconds, so it waits for a use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._in_use = threading.Lock()  # a tokenizer serves one thread at a time

    @cached_property
    def size(self) -> int:
        return len(self.embed(["size"])[0])

    def embed(self, texts: list[str]) -> list[list[float]]:
        """All of the texts or none."""
        model = self._model
        for _ in range(_ATTEMPTS):
            try:
                with self._in_use:
                    vectors: list[list[float]] = model.encode(
                        texts, normalize_embeddings=True, show_progress_bar=False
                    ).tolist()
            except (RuntimeError, MemoryError, OSError) as error:
                cause = first_line(error)
            else:
                # Qdrant Edge would store a NaN, and then rank it anywhere.
                if all(math.isfinite(sum(vector)) for vector in vectors):
                    return vectors
                cause = "it returned a vector that is not finite"
        raise UnavailableError(f"the embedder {self.name} failed: {cause}")

    @cached_property
    def _model(self) -> Any:
        return load_model("SentenceTransformer", self.name, "PLAYBUS_EMBEDDER")


def is_exiting() -> bool:
    """No model can be loaded then: the libraries need thread pools, which Python has shut down."""
    return getattr(threading, "_SHUTTING_DOWN", False) or not threading.main_thread().is_alive()


def load_model(kind: str, name: str, setting: str) -> Any:
    if is_exiting():
        raise UnavailableError(f"cannot load the model {name} while the process exits")
    # What the hub's client raises for a missing model differs by version and by transport.
    try:
        with _LOADING:
            return _load(kind, name)
    except Exception as error:
        raise UnavailableError(
            f"cannot load the model {name}: {first_line(error).rstrip('.')}. "
            f"Check the network, or set {setting} to a model's folder"
        ) from error


def _load(kind: str, name: str) -> Any:
    """From the cache if it is there, so that a command neither waits for the hub nor needs it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import sentence_transformers
    import transformers

    transformers.logging.disable_progress_bar()
    for library in ("sentence_transformers", "transformers", "huggingface_hub", "httpx"):
        logging.getLogger(library).setLevel(logging.ERROR)
    load = getattr(sentence_transformers, kind)
    try:
        return load(name, local_files_only=True)
    except Exception:
        return load(name)
