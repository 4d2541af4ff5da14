"""BasicLFSR's names for the layers that EPIT and LFT share."""

import math
from collections.abc import Iterator
from typing import Any

from ...checkpoints import Key, State

CHANNELS = 64

_WITHIN_VIEWS = "o i 1 h w -> o i h w"


def stack_keys(theirs: str, ours: str, count: int = 3) -> Iterator[Key]:
    """Map the keys of a `ConvStack`. BasicLFSR's convolutions are 3-D, with an activation at every other index."""
    for index in range(count):
        yield Key(f"{theirs}.{2 * index}.weight", f"{ours}.convs.{index}.weight", _WITHIN_VIEWS)


def end_keys(scale: int) -> Iterator[Key]:
    """Map the keys of the `extractor` and the `reconstructor`."""
    yield Key("conv_init0.0.weight", "extractor.embedding.weight", _WITHIN_VIEWS)
    yield from stack_keys("conv_init", "extractor.stack")
    shuffled = "(c r) i h w -> (r c) i h w"
    yield Key("upsampling.0.weight", "reconstructor.expansion.weight", shuffled, {"r": scale**2})
    yield Key("upsampling.3.weight", "reconstructor.output.weight")


def layer_keys(theirs: str, ours: str) -> Iterator[Key]:
    """Map the keys of a `WindowLayer`."""
    names = {
        "norm.weight": "attention_norm.weight",
        "norm.bias": "attention_norm.bias",
        "attention.in_proj_weight": "query_key_value",
        "attention.out_proj.weight": "attention_output.weight",
        "feed_forward.0.weight": "feed_forward_norm.weight",
        "feed_forward.0.bias": "feed_forward_norm.bias",
        "feed_forward.1.weight": "expansion.weight",
        "feed_forward.4.weight": "reduction.weight",
    }
    return (Key(f"{theirs}.{old}", f"{ours}.{new}") for old, new in names.items())


def scale_in(state: State, key: str) -> dict[str, Any]:
    """Infer the `scale` argument from the convolution that comes before a pixel shuffle."""
    shape = state[key].shape if key in state else ()
    if len(shape) != 4 or not 1 <= shape[0] // CHANNELS <= 64:
        return {}  # Loading will name the key.
    return {"scale": math.isqrt(shape[0] // CHANNELS)}
