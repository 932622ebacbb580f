"""What the judges' networks share. They run on torch alone: importing transformers takes longer than most sweeps do."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional

from playbus.models.hub import model_file


def read_config(name: str) -> Any:
    return json.loads(Path(model_file(name, "config.json")).read_text(encoding="utf-8"))


class Encoder:
    """A model of the BERT family with a head that classifies a pair of texts."""

    def __init__(self, name: str) -> None:
        self._config = read_config(name)
        self._weights = load_file(model_file(name, "model.safetensors"))
        self._tokenizer = Tokenizer.from_file(model_file(name, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.labels: dict[Any, str] = self._config["id2label"]

    def _heads(self, name: str, states: Any) -> Any:
        return self._linear(name, states).view(len(states), self._config["num_attention_heads"], -1).transpose(0, 1)

    def _after_attention(self, layer: str, attended: Any, states: Any) -> Any:
        states = self._add(f"{layer}.attention.output", attended, states)
        inner = functional.gelu(self._linear(f"{layer}.intermediate.dense", states))
        return self._add(f"{layer}.output", inner, states)

    def _add(self, name: str, inputs: Any, states: Any) -> Any:
        return self._normal(name, self._linear(f"{name}.dense", inputs) + states)

    def _linear(self, name: str, inputs: Any) -> Any:
        return functional.linear(inputs, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _normal(self, name: str, inputs: Any) -> Any:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(inputs, weight.shape, weight, bias, self._config["layer_norm_eps"])
