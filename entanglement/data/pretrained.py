"""A Hugging Face model as a function from images or texts to vectors."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common.errors import InputError, import_extra
from entanglement.common.paths import entries, user_path
from entanglement.common.randomness import own_random_state

MOST_TOKENS = 512


class Pretrained:
    """Nothing heavy is imported or loaded until a sample needs it."""

    def __init__(self, name: str, device: Any) -> None:
        self.name, self.device = name, device
        self._source = str(user_path(name))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the model: a folder's content, or the commit that a name points to."""
        digest = hashlib.sha256()
        if Path(self._source).is_dir():
            for file in filter(Path.is_file, entries(Path(self._source))):
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
        elif self.name.startswith((".", "/", "~")):
            raise InputError(
                f"There is no folder {self.name}. Give --embed a model's folder or name."
            )
        else:
            with self._loading("a model"):
                hub = import_extra("huggingface_hub", "embed")
                commit = Path(hub.hf_hub_download(self.name, "config.json")).parent.name
            digest.update(f"{self.name}@{commit}".encode())
        return digest.hexdigest()[:32]

    def of_texts(self, texts: list[str]) -> np.ndarray:
        """The mean over each text's tokens."""
        tokenizer, model = self._tokenizer, self._model
        model = getattr(model, "text_model", model)
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        positions = getattr(model.config, "max_position_embeddings", MOST_TOKENS)
        length = min(MOST_TOKENS, tokenizer.model_max_length, positions)
        # Some tokenizers give an empty text no tokens at all.
        inputs = tokenizer(
            [text or " " for text in texts],
            padding=True,
            truncation=True,
            max_length=length,
            return_tensors="pt",
        ).to(model.device)
        mask = inputs["attention_mask"]
        states = model(input_ids=inputs["input_ids"], attention_mask=mask).last_hidden_state
        return _array((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1))

    def of_images(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """The model's own summary of each image, or else the mean over its patches."""
        import torch
        from PIL import Image

        processor, model = self._processor, self._model
        model = getattr(model, "vision_model", model)
        inputs = [processor(Image.fromarray(each), return_tensors="pt") for each in images]
        output = model(torch.cat([each["pixel_values"] for each in inputs]).to(model.device))
        if getattr(output, "pooler_output", None) is not None:
            return _array(output.pooler_output.flatten(1))
        states = output.last_hidden_state
        return _array(states.mean((2, 3) if states.ndim == 4 else 1))

    @cached_property
    def _model(self) -> Any:
        import torch

        from entanglement.common.compute import resolve_device

        device = resolve_device(self.device)
        with self._loading("a model"), own_random_state():  # for any weights that the files lack
            model, report = self._load("AutoModel", dtype=torch.float32, output_loading_info=True)
        if any(key.startswith("pooler.") for key in report["missing_keys"]):
            model.pooler = None  # a classifier's checkpoint leaves it untrained
        return model.eval().requires_grad_(False).to(device)

    @cached_property
    def _tokenizer(self) -> Any:
        with self._loading("a model for text"):
            tokenizer = self._load("AutoTokenizer")
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise ValueError("it has no vocabulary")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right"
        return tokenizer

    @cached_property
    def _processor(self) -> Any:
        with self._loading("a model for images"):
            return self._load("AutoImageProcessor", backend="pil")

    def _load(self, kind: str, **options: Any) -> Any:
        transformers = import_extra("transformers", "embed")
        logging = transformers.utils.logging
        with ExitStack() as restore:
            restore.callback(logging.set_verbosity, logging.get_verbosity())
            if logging.is_progress_bar_enabled():
                restore.callback(logging.enable_progress_bar)
            logging.set_verbosity_error()
            logging.disable_progress_bar()
            loader = getattr(transformers, kind)
            return loader.from_pretrained(self._source, trust_remote_code=False, **options)

    @contextmanager
    def _loading(self, what: str) -> Iterator[None]:
        try:
            with warnings.catch_warnings():  # transformers adds filters as it loads
                yield
        except InputError:
            raise
        except Exception as error:  # the hub, the tokenizers and safetensors share no narrower one
            first = error.__cause__ if isinstance(error, ImportError) else None
            cause = str(first or error).strip().partition("\n")[0][:300]
            raise InputError(
                f"Can't load {self.name} as {what} ({cause}). Give --embed a Hugging Face name or "
                "a folder, such as facebook/dinov2-small for images or "
                "sentence-transformers/all-MiniLM-L6-v2 for text. A model's own code is never run."
            ) from error


def _array(vectors: Any) -> np.ndarray:
    return np.ascontiguousarray(vectors.cpu().numpy(), "<f4")
