"""Score networks that others wrote: timm's, Hugging Face's, and one of each family.

Usage: python benchmarks/foreign_models.py [NAME ...]
Each must get a finite score and stay untouched. Its multiply-adds stand beside torch's own count.
"""

import hashlib
import math
import pickle
import random
import sys
import time
import warnings

import numpy as np
import torch
from families import FAMILIES
from reference import print_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from nasprobe import Scorer, Task
from nasprobe.inputs.batches import take
from nasprobe.networks.network import call

TIMM = """resnet18 resnext26ts seresnet18 ecaresnet26t res2net50_48w_2s resnest14d skresnet18
densenet121 dla34 hrnet_w18_small regnety_002 repvgg_a0 mobilenetv3_small_050 mobilenetv4_conv_small
efficientnet_b0 tf_mixnet_s ghostnet_050 mobileone_s0 nf_regnet_b0 convnext_atto convnextv2_atto
inception_next_atto convmixer_768_32 focalnet_tiny_srf poolformer_s12 vit_tiny_patch16_224
deit_tiny_distilled_patch16_224 cait_xxs24_224 xcit_nano_12_p16_224 swin_tiny_patch4_window7_224
pvt_v2_b0 levit_128s mobilevit_xxs edgenext_xx_small coat_lite_tiny efficientformerv2_s0
mixer_s32_224 gmlp_ti16_224 sequencer2d_s mambaout_femto""".split()  # noqa: SIM905


def hugging_face(name: str):
    """At the size of the configuration's defaults, or of whisper-tiny."""
    import transformers

    def ids(length: int) -> torch.Tensor:
        return torch.randint(1000, (4, length))

    text = {"input_ids": ids(32), "attention_mask": torch.ones(4, 32, dtype=torch.int64)}
    kind, config, example = {
        "gpt2": ("GPT2LMHeadModel", "GPT2Config", text),
        "bert": ("BertForSequenceClassification", "BertConfig", text),
        "t5": ("T5ForConditionalGeneration", "T5Config", text | {"decoder_input_ids": ids(8)}),
        "whisper": (
            "WhisperForConditionalGeneration",
            "WhisperConfig",
            {"input_features": torch.randn(2, 80, 3000), "decoder_input_ids": ids(8)[:2]},
        ),
    }[name]
    return getattr(transformers, kind)(getattr(transformers, config)()), {"example": example}


def network(name: str):
    if name in FAMILIES:
        family = FAMILIES[name]
        return family.build(family.sample().arch[0]), family.inputs()
    if name in TIMM:
        return FAMILIES["zoo_imagenet"].build(name), {"image_size": 224}
    FAMILIES["zoo_imagenet"].build("test_resnet")  # makes torchvision importable for transformers
    return hugging_face(name)


def state(model: torch.nn.Module) -> tuple:
    digest = hashlib.blake2b()
    for values in model.state_dict().values():
        digest.update(values.contiguous().numpy().tobytes())
    modes = [(module.training, len(module._forward_hooks)) for module in model.modules()]
    numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    return digest.digest(), modes, random.getstate(), numpy_state, torch.get_rng_state().tolist()


def torchs_count(model: torch.nn.Module, scorer: Scorer, name: str, shape: tuple) -> int:
    data = scorer.protocol.data
    vocabulary = FAMILIES[name].vocabulary if name in FAMILIES else None
    task = Task.for_shape(shape, 10, vocabulary)
    batch = data.fitted(task) if data.given is None else data.given
    unfused = torch.backends.mkldnn.flags(enabled=False)
    with unfused, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        call(model.eval(), take(batch, slice(1)))
    return counter.get_total_flops() // 2


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = []
    for name in sys.argv[1:] or [*TIMM, "gpt2", "bert", "t5", "whisper", *FAMILIES]:
        model, options = network(name)
        scorer, before = Scorer(method="screen", jobs=1, **options), state(model)
        start = time.process_time()
        result = scorer.measure(model)
        seconds = time.process_time() - start
        is_sound = result.status == "ok" and math.isfinite(result.score) and state(model) == before
        ratio = result.flops / torchs_count(model, scorer, name, result.details["input_shape"])
        share = result.params / sum(values.numel() for values in model.parameters())
        said = " ".join(result.details.get("warnings", ()))
        figures = f"{result.score:.2f}", f"{share:.3f}", f"{ratio:.3f}", f"{seconds:.1f}"
        rows.append([name, "yes" if is_sound else "NO", *figures, said])
        print(*rows[-1], file=sys.stderr)
    header = ["finite, untouched", "score", "parameters", "multiply-adds", "CPU-s", "warnings"]
    print_table(["network", *header], rows)
