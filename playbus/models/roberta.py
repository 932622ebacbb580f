"""The first judge's network: RoBERTa."""

from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional

from playbus.models.encoder import Encoder

_FIRST_POSITION = 2  # RoBERTa counts from after its padding token
_TOKENS_PER_BATCH = 512


class Roberta(Encoder):
    def fits(self, pair: tuple[str, str]) -> bool:
        return bool(len(self._tokenizer.encode(*pair)) + _FIRST_POSITION <= self._config["max_position_embeddings"])

    def predict(self, pairs: list[tuple[str, str]]) -> list[list[float]]:
        batches: list[list[list[int]]] = []
        for pair in pairs:
            if not batches or sum(map(len, batches[-1])) >= _TOKENS_PER_BATCH:
                batches.append([])
            batches[-1].append(self._tokenizer.encode(*pair).ids)
        with torch.inference_mode():
            return [scores for batch in batches for scores in self._scores(batch).tolist()]

    def _scores(self, batch: list[list[int]]) -> Any:
        """The sequences lie end to end, so that no work goes into padding."""
        starts = [0, *torch.tensor([len(ids) for ids in batch]).cumsum(0).tolist()]
        positions = [_FIRST_POSITION + at for ids in batch for at in range(len(ids))]
        tables = {"word": [id for ids in batch for id in ids], "position": positions, "token_type": [0]}
        embedded = sum(self._weights[f"roberta.embeddings.{kind}_embeddings.weight"][at] for kind, at in tables.items())
        states = self._normal("roberta.embeddings", embedded)
        last = self._config["num_hidden_layers"] - 1
        for number in range(last + 1):
            layer = f"roberta.encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", states, starts)
            if number == last:  # the head reads each sequence's first token alone
                states, attended = states[starts[:-1]], attended[starts[:-1]]
            states = self._after_attention(layer, attended, states)
        return self._linear("classifier.out_proj", self._linear("classifier.dense", states).tanh())

    def _attend(self, name: str, states: Any, starts: list[int]) -> Any:
        parts = [self._heads(f"{name}.{part}", states) for part in ("query", "key", "value")]
        each = [functional.scaled_dot_product_attention(*(p[:, a:b] for p in parts)) for a, b in pairwise(starts)]
        return torch.cat(each, dim=1).transpose(0, 1).flatten(1)
