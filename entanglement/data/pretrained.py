"""A Hugging Face model as a function from images or texts to vectors.

- A sentence-transformers model gives what its ``encode`` does, and CLIP and its kind what
  ``get_image_features`` or ``get_text_features`` does. DPR gives its pooled output.
- Any other model of text gives the mean over its first 512 tokens. Any other model of images gives
  its pooled output, or the mean over its tokens if it has no trained pooling.
- A model is refused if it lacks a weight, needs its own code, declares an unknown step, or gives
  embeddings that depend on chance or on the rest of the batch.
"""

import hashlib
import inspect
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from entanglement.common import (
    InputError,
    entries,
    full_precision,
    import_extra,
    own_random_state,
    resolve_device,
    user_path,
)

MOST_TOKENS = 512  # where a model declares no length for its embeddings
STEADINESS = 1e-3  # as a share of an embedding's largest value
WITH_STEPS = "+steps"  # offline, a commit may be cached without the files that declare them
TASK_HEADS = "For", "LMHead", "DoubleHeads"  # in the name of a model's class
# In the order that sentence-transformers joins them in, each with its flag in older files.
POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


class Pretrained:
    """Nothing heavy is imported or loaded until a sample needs it.

    Args:
        version: The `version` that the model must have. A hub's model is fetched at that commit.
        is_bare: Leave out projections and sentence steps, for an encoding that was stored so.
    """

    def __init__(
        self, name: str, device: Any, version: str | None = None, is_bare: bool = False
    ) -> None:
        self.name, self.device, self.is_bare = name, device, is_bare
        self._folder = user_path(name) if user_path(name).is_dir() else None
        # A hub's name is not a path: on Windows that would turn its slash into a backslash.
        self._source = str(self._folder or name.replace("\\", "/"))
        self._revision = version.removesuffix(WITH_STEPS) if version and not self._folder else None
        if not self._folder and (name.startswith((".", "~")) or PureWindowsPath(name).anchor):
            raise InputError(f"There is no folder {name}. Give --embed a model's folder or name.")
        with self._refusing("a model"):
            self._has_steps = not is_bare and self._file("modules.json") is not None
            self.version = self._version() + WITH_STEPS * self._has_steps
        if version not in (None, self.version):
            raise InputError(
                f"The model {name} has changed since it embedded the first data, so new samples "
                "would not match them. Put the earlier model back, or start again from the data."
            )
        self._revision = None if self._folder else self.version.removesuffix(WITH_STEPS)

    @property
    def fingerprint(self) -> str:
        """Changes with the embeddings."""
        identity = self._folder is None and self._source, self.version, self.is_bare
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]

    def of_texts(self, texts: list[str]) -> np.ndarray:
        with self._refusing("a model for text"):
            return self._steady(self._embed_texts, texts)

    def of_images(self, images: Iterable[np.ndarray]) -> np.ndarray:
        from PIL import Image

        with self._refusing("a model for images"):
            inputs = [self._processor(Image.fromarray(one), return_tensors="pt") for one in images]
            return self._steady(self._embed_images, inputs)

    def _version(self) -> str:
        """The commit that a name points to, or a digest of a folder's files and its steps'."""
        if not self._folder:
            file = self._file("modules.json") or self._file("config.json", is_needed=True)
            return file.parent.name if file else ""
        digest = hashlib.sha256()
        steps = filter(Path.is_dir, sorted(self._folder.glob("[0-9]*_*")))
        for file in (file for folder in (self._folder, *steps) for file in entries(folder)):
            if file.is_file() and file.suffix != ".md":
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.hexdigest()[:32]

    def _file(self, name: str, is_needed: bool = False) -> Path | None:
        if self._folder:
            return self._folder / name if (self._folder / name).is_file() else None
        hub = import_extra("huggingface_hub", "embed")
        try:
            return Path(hub.hf_hub_download(self._source, name, revision=self._revision))
        except hub.errors.EntryNotFoundError:
            if is_needed:
                raise
            return None

    def _steady(self, embed: Callable[[Sequence], Any], samples: Sequence) -> np.ndarray:
        """The first sample, which is the most padded, goes through once more on its own."""
        import torch

        device, runs = str(self._model.device), []
        for seed, part in enumerate((samples, samples[:1])):
            in_float32 = torch.autocast(self._model.device.type, enabled=False)
            with (
                own_random_state(seed, device),
                full_precision(device),
                in_float32,
                torch.no_grad(),
            ):
                vectors = embed(part).cpu()
                runs.append((self._steps.finished(vectors) if self._steps else vectors).numpy())
        vectors, again = runs
        if vectors.ndim != 2:
            raise ValueError("it gives no single vector for a sample")
        if not np.isfinite(vectors).all():
            lacking = f"its files lack {len(self._missing):,} weight(s), such as "
            raise ValueError(lacking + self._missing[0] if self._missing else "it gives NaN")
        if np.abs(again[0] - vectors[0]).max() > STEADINESS * np.abs(again).max():
            raise ValueError("a sample's embedding depends on chance or on the rest of its batch")
        return np.ascontiguousarray(vectors, "<f4")

    def _embed_texts(self, texts: Sequence[str]) -> Any:
        import torch

        tokenizer, model, steps = self._tokenizer, self._model, self._steps
        kind = model.config.model_type
        is_padded_in_full = "siglip" in kind  # it reads the last position, and was trained so
        inputs = tokenizer(
            # Some tokenizers give an empty text no tokens at all.
            [(steps.prepared(text) if steps else text) or " " for text in texts],
            padding="max_length" if is_padded_in_full else True,
            truncation=True,
            max_length=self._length(),
            return_attention_mask=None if is_padded_in_full else True,
            return_tensors="pt",
        ).to(model.device)
        if hasattr(model, "get_text_features") and not self.is_bare:
            return _features(_call(model.get_text_features, inputs))
        if self.is_bare:
            model = getattr(model, "text_model", model)
        output = _call(model.get_encoder() if model.config.is_encoder_decoder else model, inputs)
        modes = steps.modes if steps else []
        has_own_pooling = kind.endswith("_text_model") or "last_hidden_state" not in output
        if has_own_pooling and not modes and not self.is_bare:
            return _features(output)
        states, mask = output.last_hidden_state, inputs["attention_mask"]
        return torch.cat([_pooled(states, mask, mode) for mode in modes or ["mean"]], 1)

    def _length(self) -> int:
        if self._steps and self._steps.length:
            return self._steps.length
        text = getattr(self._model.config, "text_config", self._model.config)
        limits = self._tokenizer.model_max_length, getattr(text, "max_position_embeddings", 0)
        # A tokenizer without a limit says 1e30, and a model without one says -1.
        length = min((limit for limit in limits if 0 < limit < 1e9), default=MOST_TOKENS)
        return length if self._steps else min(length, MOST_TOKENS)

    def _embed_images(self, images: Sequence[Any]) -> Any:
        import torch

        if len({image["pixel_values"].shape for image in images}) > 1:
            return torch.cat([self._embed_images([image]) for image in images])
        model = self._model
        inputs = {
            key: torch.cat([one[key] for one in images]).to(model.device) for key in images[0]
        }
        if hasattr(model, "get_text_features") and not self.is_bare:
            return _features(_call(model.get_image_features, inputs))
        if self.is_bare:
            model = getattr(model, "vision_model", model)
        output = _call(model, inputs)
        # A classifier's files leave the pooler out.
        is_pooler_trained = not any("pooler." in key for key in self._missing)
        if "image_embeds" in output or ("pooler_output" in output and is_pooler_trained):
            return _features(output).flatten(1)
        states = output.last_hidden_state
        return states.mean((2, 3) if states.ndim == 4 else 1)

    @cached_property
    def _steps(self) -> "_SentenceSteps | None":
        return _SentenceSteps(self._file) if self._has_steps else None

    @cached_property
    def _model(self) -> Any:
        import torch

        device, config = resolve_device(self.device), self._load("AutoConfig")
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # a masked autoencoder would see a random part of each image
        # The class that it was saved from has any projection, and AutoModel's may not.
        saved, *_ = config.architectures or ["AutoModel"]
        is_known = hasattr(import_extra("transformers", "embed"), saved)
        kind = saved if is_known and not any(head in saved for head in TASK_HEADS) else "AutoModel"
        with own_random_state():
            model, report = self._load(
                kind, config=config, dtype=torch.float32, output_loading_info=True
            )
        # What the files lack would be random. As NaN, it shows if and only if it is used.
        self._missing, state = sorted(report["missing_keys"]), model.state_dict()
        for key in self._missing:
            if key in state and state[key].is_floating_point():
                state[key].fill_(torch.nan)
        return model.eval().requires_grad_(False).to(device)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._load("AutoTokenizer")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no vocabulary")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right"
        return tokenizer

    @cached_property
    def _processor(self) -> Any:
        return self._load("AutoImageProcessor", backend="pil")

    def _load(self, kind: str, **options: Any) -> Any:
        transformers = import_extra("transformers", "embed")
        logging = transformers.utils.logging
        options |= {"subfolder": self._steps.folder} if self._steps else {}
        options |= {"revision": self._revision} if self._revision else {}
        with ExitStack() as restore:
            restore.callback(logging.set_verbosity, logging.get_verbosity())
            if logging.is_progress_bar_enabled():
                restore.callback(logging.enable_progress_bar)
            logging.set_verbosity_error()
            logging.disable_progress_bar()
            loader = getattr(transformers, kind)
            return loader.from_pretrained(self._source, trust_remote_code=False, **options)

    @contextmanager
    def _refusing(self, what: str) -> Iterator[None]:
        try:
            with warnings.catch_warnings():  # transformers adds filters as it loads
                yield
        except InputError:
            raise
        except Exception as error:  # the hub, the tokenizers and the models share no narrower one
            first = error.__cause__ if isinstance(error, ImportError) else None
            cause = str(first or error).strip().partition("\n")[0][:300]
            raise InputError(
                f"Can't use {self.name} as {what} ({cause}). Give --embed a Hugging Face name or "
                "a folder, such as facebook/dinov2-small for images or "
                "sentence-transformers/all-MiniLM-L6-v2 for text. A model's own code is never run."
            ) from error


def _call(function: Any, inputs: Any) -> Any:
    """With those of a tokenizer's or a processor's outputs that it names."""
    named = inspect.signature(getattr(function, "forward", function)).parameters
    return function(**{key: inputs[key] for key in inputs if key in named}, return_dict=True)


def _features(output: Any) -> Any:
    """The model's own summary of each sample."""
    if hasattr(output, "ndim"):
        return output
    for key in ("image_embeds", "text_embeds", "pooler_output"):
        if key in output:
            return output[key]
    raise ValueError("it gives no embedding")


class _SentenceSteps:
    """What a sentence-transformers model declares around its transformer, without that library.

    A step that is not known is a ``ValueError``.

    Attributes:
        folder: That of the transformer, within the model's.
        length: The most tokens, if the model says.
        modes: How the tokens are pooled; empty if the transformer does that itself.
    """

    def __init__(self, find: Callable[[str], Path | None]) -> None:
        """``find`` gives one of the model's files by its name, if there is such a file."""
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
        prompts = settings.get("prompts") or {}
        self._prompt = prompts.get(settings.get("default_prompt_name")) or ""
        self.modes: list[str] = []
        if later and _kind(later[0]) == "Pooling":
            self.modes = self._modes(self._read(later.pop(0)["path"], "config.json"))
        self._layers = [self._layer(step) for step in later]

    def prepared(self, text: str) -> str:
        return (self._prompt + text).lower() if self._is_lowered else self._prompt + text

    def finished(self, vectors: Any) -> Any:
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

    def _layer(self, step: dict[str, str]) -> Callable:
        from torch import nn

        if _kind(step) not in ("Normalize", "Dense"):
            raise ValueError(f"its step {step['type']} is not supported")
        settings = self._read(step["path"], "config.json")
        _check(settings, module_input_name="sentence_embedding", use_residual=False)
        if _kind(step) == "Normalize":
            return nn.functional.normalize
        name = settings.get("activation_function", "torch.nn.Tanh")
        if not name.startswith("torch.nn."):
            raise ValueError(f"its activation {name} is not one of torch's")
        activation, weights = getattr(nn, name.rpartition(".")[2])(), self._weights(step["path"])
        weight = weights["linear.weight"].float()
        bias = weights["linear.bias"].float() if settings.get("bias", True) else None
        return lambda vectors: activation(nn.functional.linear(vectors, weight, bias))

    def _weights(self, folder: str) -> dict[str, Any]:
        import torch
        from safetensors.torch import load_file

        if file := self._find(f"{folder}/model.safetensors"):
            return load_file(file)
        if file := self._find(f"{folder}/pytorch_model.bin"):
            return torch.load(file, "cpu", weights_only=True)
        raise ValueError(f"{folder} has no weights")

    def _read(self, *parts: str) -> Any:
        file = self._find("/".join(filter(None, parts)))
        return json.loads(file.read_bytes()) if file else {}


def _pooled(states: Any, mask: Any, mode: str) -> Any:
    """A vector for each text, from its tokens' ``states``. The padding is at the end."""
    mask = mask[..., None].to(states)
    lengths = mask.sum(1).clamp(min=1)
    match mode:
        case "cls":
            return states[:, 0]
        case "lasttoken":
            return states[range(len(states)), lengths[:, 0].long() - 1]
        case "max":
            return states.masked_fill(mask == 0, -np.inf).amax(1)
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
