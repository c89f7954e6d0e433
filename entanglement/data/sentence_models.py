"""The steps that a sentence-transformers model declares in its files, run without that library."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Finder = Callable[[str], Path | None]
"""Gives one of the model's files by its name, if there is such a file."""

# In the order in which the library joins them, with the flag that older files name each by.
POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


class SentenceSteps:
    """What comes before and after the transformer. A step that is not known is a ``ValueError``.

    Attributes:
        folder: That of the transformer, within the model's.
        length: The most tokens, if the model says.
        modes: How the tokens are pooled; empty if the transformer does that itself.
    """

    def __init__(self, find: Finder) -> None:
        self._find = find
        first, *later = self._read("modules.json")
        if _kind(first) not in ("Transformer", "CLIPModel"):
            raise ValueError(f"its step {first['type']} is not supported")
        self.folder: str = first["path"]
        settings = self._read(self.folder, "sentence_bert_config.json")
        settings |= self._read("config_sentence_transformers.json")
        _check(settings, model_type="SentenceTransformer", transformer_task="feature-extraction")
        _check(settings, processing_kwargs={}, model_args={}, tokenizer_args={}, config_args={})
        self.length: int | None = settings.get("max_seq_length")
        self._is_lowered, self._width = settings.get("do_lower_case"), settings.get("truncate_dim")
        self._prompt = (settings.get("prompts") or {}).get(
            settings.get("default_prompt_name")
        ) or ""
        self.modes: list[str] = []
        if later and _kind(later[0]) == "Pooling":
            self.modes = self._modes(self._read(later.pop(0)["path"], "config.json"))
        self._layers = [self._layer(step) for step in later]

    def prepared(self, text: str) -> str:
        return (self._prompt + text).lower() if self._is_lowered else self._prompt + text

    def finished(self, vectors: Tensor) -> Tensor:
        for layer in self._layers:
            vectors = layer(vectors)
        return vectors[:, : self._width]

    def _modes(self, settings: dict[str, Any]) -> list[str]:
        if self._prompt:
            _check(settings, include_prompt=True)
        flags = [
            mode for mode, flag in POOLING_FLAGS.items() if settings.get(f"pooling_mode_{flag}")
        ]
        named = settings.get("pooling_mode") or flags or "mean"
        return [named] if isinstance(named, str) else named

    def _layer(self, step: dict[str, str]) -> Callable[[Tensor], Tensor]:
        if _kind(step) not in ("Normalize", "Dense"):
            raise ValueError(f"its step {step['type']} is not supported")
        settings = self._read(step["path"], "config.json")
        _check(settings, module_input_name="sentence_embedding", use_residual=False)
        if _kind(step) == "Normalize":
            return functional.normalize
        name = settings.get("activation_function", "torch.nn.Tanh")
        if not name.startswith("torch.nn."):
            raise ValueError(f"its activation {name} is not one of torch's")
        activation, weights = getattr(nn, name.rpartition(".")[2])(), self._weights(step["path"])
        weight = weights["linear.weight"].float()
        bias = weights["linear.bias"].float() if settings.get("bias", True) else None
        return lambda vectors: activation(functional.linear(vectors, weight, bias))

    def _weights(self, folder: str) -> dict[str, Tensor]:
        from safetensors.torch import load_file

        if file := self._find(f"{folder}/model.safetensors"):
            return load_file(file)
        if file := self._find(f"{folder}/pytorch_model.bin"):
            return torch.load(file, "cpu", weights_only=True)
        raise ValueError(f"{folder} has no weights")

    def _read(self, *parts: str) -> Any:
        file = self._find("/".join(filter(None, parts)))
        return json.loads(file.read_bytes()) if file else {}


def pooled(states: Tensor, mask: Tensor, mode: str) -> Tensor:
    """A vector for each text, from its tokens' ``states``. The padding is at the end."""
    mask = mask[..., None].to(states)
    lengths = mask.sum(1).clamp(min=1)
    match mode:
        case "cls":
            return states[:, 0]
        case "lasttoken":
            return states[torch.arange(len(states)), lengths[:, 0].long() - 1]
        case "max":
            return states.masked_fill(mask == 0, -torch.inf).amax(1)
        case "mean":
            return (states * mask).sum(1) / lengths
        case "mean_sqrt_len_tokens":
            return (states * mask).sum(1) / lengths.sqrt()
        case "weightedmean":
            weights = mask.cumsum(1) * mask
            return (states * weights).sum(1) / weights.sum(1).clamp(min=1)
    raise ValueError(f"its pooling {mode!r} is not supported")


def _kind(step: dict[str, str]) -> str:
    """Empty for a class of the model's own."""
    return step["type"].rpartition(".")[2] * step["type"].startswith("sentence_transformers.")


def _check(settings: dict[str, Any], **supported: Any) -> None:
    for name, value in supported.items():
        if settings.get(name) not in (None, value):
            raise ValueError(f"its {name} of {settings[name]!r} is not supported")
