"""The second judge's network: DeBERTa-v3 (He, Gao and Chen, 2021)."""

import math
from typing import Any

import torch
from torch.nn import functional

from playbus.models.encoder import Encoder, read_config

_WORDS = "deberta.embeddings.word_embeddings.weight"
_VERSION_3 = {"model_type": "deberta-v2", "share_att_key": True, "position_biased_input": False, "type_vocab_size": 0}


def is_deberta(name: str) -> bool:
    config = read_config(name)
    return all(config.get(key) == value for key, value in _VERSION_3.items()) and not config.get("conv_kernel_size")


class Deberta(Encoder):
    """It attends to the distance between two tokens, and knows no position."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        # Half precision is slow on a CPU. The table of words, which is half of the model, is only looked up.
        self._weights = {key: weight if key == _WORDS else weight.float() for key, weight in self._weights.items()}
        self._layers = [f"deberta.encoder.layer.{number}" for number in range(self._config["num_hidden_layers"])]
        distances = self._normal("deberta.encoder", self._weights["deberta.encoder.rel_embeddings.weight"])
        self._distances = {
            layer: [self._heads(f"{layer}.attention.self.{part}_proj", distances) for part in ("query", "key")]
            for layer in self._layers
        }

    def fits(self, pair: tuple[str, str]) -> bool:
        return bool(len(self._tokenizer.encode(*pair)) <= self._config["max_position_embeddings"])

    def predict(self, pairs: list[tuple[str, str]]) -> list[list[float]]:
        with torch.inference_mode():
            return [self._scores(self._tokenizer.encode(*pair).ids).tolist() for pair in pairs]

    def _scores(self, ids: list[int]) -> Any:
        states, buckets = (
            self._normal("deberta.embeddings", self._weights[_WORDS][ids].float()),
            self._buckets(len(ids)),
        )
        for layer in self._layers:
            states = self._after_attention(layer, self._attend(layer, states, buckets), states)
        return self._linear("classifier", functional.gelu(self._linear("pooler.dense", states[0])))

    def _buckets(self, length: int) -> Any:
        """For each two tokens, the row that stands for their distance: exact if it is short, else on a log scale."""
        span, farthest = self._config["position_buckets"], self._config["max_position_embeddings"] - 1
        exact, distance = span // 2, torch.arange(length)[:, None] - torch.arange(length)
        steps = (distance.abs().clamp(min=exact) / exact).log() / math.log(farthest / exact) * (exact - 1)
        scaled = (steps.ceil().long() + exact) * distance.sign()
        return (torch.where(distance.abs() <= exact, distance, scaled) + span).clamp(0, 2 * span - 1)

    def _attend(self, layer: str, states: Any, buckets: Any) -> Any:
        query, key, value = (self._heads(f"{layer}.attention.self.{p}_proj", states) for p in ("query", "key", "value"))
        as_query, as_key = self._distances[layer]
        rows = buckets.expand(len(query), -1, -1)
        scores = query @ key.mT + (query @ as_key.mT).gather(2, rows) + (as_query @ key.mT).gather(1, rows)
        return ((scores / math.sqrt(3 * query.shape[-1])).softmax(-1) @ value).transpose(0, 1).flatten(1)
