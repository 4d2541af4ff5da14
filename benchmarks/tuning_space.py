"""The launch configurations that `benchmarks.tune` tries, likeliest first."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from lfrestore.ops.selfcheck import workloads
from lfrestore.ops.selfcheck.workloads import Setting, Workload


class Search(NamedTuple):
    """`tiling` names a function in `ops/kernels`, and each of the `changes` is laid over what it returns."""

    workload: Callable[[Setting], Workload]
    tiling: str
    changes: list[dict[str, Any]]
    backward: bool = False


def _changes(names: str, *rows: tuple[int, ...]) -> list[dict[str, Any]]:
    """The first change is none: the built-in configuration."""
    return [{}, *(dict(zip(names.split(), row, strict=True)) for row in rows)]


def _conv(plane: str, channels: int = 64, residual: bool = False) -> Callable[[Setting], Workload]:
    return lambda setting: workloads.plane_conv(setting._replace(channels=channels), plane, residual)


def _enlarged(make: Callable[[Setting], Workload]) -> Callable[[Setting], Workload]:
    return lambda setting: make(setting._replace(view=(4 * setting.view[0], 4 * setting.view[1])))


# fmt: off
_SLIDING = _changes(
    "BLOCK_P num_warps num_stages programs_per_multiprocessor",
    (64, 4, 4, 1), (64, 4, 1, 2), (128, 8, 2, 1), (64, 8, 4, 1),
)
_GENERAL = _changes(
    "BLOCK_P BLOCK_K num_warps num_stages",
    (256, 64, 8, 3), (256, 64, 4, 2), (128, 64, 4, 2), (128, 64, 4, 4), (256, 64, 8, 2), (128, 64, 8, 3),
    (256, 32, 4, 4), (256, 64, 4, 3), (64, 64, 4, 3), (128, 32, 4, 4),
)
_WIDE = _changes("BLOCK_P BLOCK_O num_warps num_stages", (128, 64, 4, 3), (128, 128, 8, 3), (256, 128, 8, 2))
_WEIGHT_GRADIENT = _changes(
    "BLOCK_P BLOCK_K num_warps num_stages programs",
    (64, 128, 4, 3, 512), (64, 256, 4, 2, 512), (64, 256, 8, 3, 256), (128, 64, 4, 3, 512), (64, 128, 4, 4, 256),
    (32, 256, 4, 4, 512), (64, 128, 8, 3, 512), (64, 64, 4, 3, 1024), (32, 128, 4, 4, 1024),
)
_MIXING = _changes(
    "BLOCK_P num_warps num_stages", (2, 4, 1), (4, 8, 1), (8, 8, 1), (2, 2, 1), (4, 2, 1), (1, 1, 1), (8, 4, 1),
)
_MIXING_GRADIENT = _changes(
    "BLOCK_P num_warps num_stages SHARE", (4, 4, 3, 32), (2, 4, 3, 32), (2, 2, 3, 16), (4, 4, 2, 16), (8, 8, 2, 64),
)
_WINDOWS = _changes(
    "BLOCK_OWN BLOCK_NEAR num_warps num_stages",
    (32, 32, 1, 1), (16, 32, 1, 1), (64, 64, 4, 1), (32, 32, 2, 2), (32, 16, 1, 2), (64, 128, 4, 1), (64, 32, 2, 2),
)
_PATTERNS = _changes(
    "BLOCK_P BLOCK_K num_warps num_stages", (128, 32, 4, 3), (128, 64, 4, 3), (64, 32, 4, 4), (128, 32, 8, 4),
)
_TWO_LAYERS = _changes(
    "BLOCK_P BLOCK_W num_warps num_stages", (128, 64, 4, 3), (128, 128, 8, 2), (128, 64, 8, 3), (64, 128, 4, 3),
)
_TWO_GRADIENTS = _changes("BLOCK_P BLOCK_W num_warps num_stages", (64, 128, 8, 3), (64, 64, 4, 3), (128, 64, 4, 2))
_COSTS = _changes("BLOCK_P num_warps num_stages", (64, 4, 1), (16, 1, 1), (32, 2, 1), (128, 8, 1), (64, 4, 2))
_WARP = _changes("BLOCK_P BLOCK_C num_warps", (256, 1, 4), (512, 1, 4), (128, 1, 4), (256, 4, 4))
# fmt: on

SEARCHES = {
    **{f"sliding {plane}": Search(_conv(plane), "sliding._tiling", _SLIDING) for plane in ("hw", "uh", "uv")},
    **{f"sliding {plane}": Search(_conv(plane), "sliding._tiling", [{}]) for plane in ("vw", "uw", "vh")},
    "sliding uh, residual": Search(_conv("uh", residual=True), "sliding._tiling", _SLIDING[:4]),
    "sliding uh, 48": Search(_conv("uh", 48), "sliding._tiling", _SLIDING[:4]),
    **{f"conv {plane}": Search(_conv(plane), "conv._forward_tiling", _GENERAL) for plane in ("hw", "uv")},
    "conv uh, 48": Search(_conv("uh", 48), "conv._forward_tiling", _GENERAL[:5]),
    "conv uh, 32": Search(_conv("uh", 32), "conv._forward_tiling", _GENERAL[:5]),
    **{f"conv hw, {count}": Search(_conv("hw", count), "conv._forward_tiling", [{}]) for count in (3, 20, 67)},
    "conv hw, 128": Search(_conv("hw", 128), "conv._forward_tiling", _WIDE),
    "conv hw, 256": Search(_conv("hw", 256), "conv._forward_tiling", _WIDE),
    "conv hw, 48, backward": Search(_conv("hw", 48), "conv._gradient_tiling", [{}], True),
    "conv hw, 128, backward": Search(_conv("hw", 128), "conv._gradient_tiling", [{}], True),
    "conv v, residual": Search(_conv("v", residual=True), "conv._forward_tiling", _GENERAL[:5]),
    "conv vhw": Search(_conv("vhw"), "conv._forward_tiling", _GENERAL[:5]),
    "conv hw, backward": Search(_conv("hw"), "conv._gradient_tiling", _WEIGHT_GRADIENT, True),
    "conv uh, backward": Search(_conv("uh"), "conv._gradient_tiling", [{}], True),
    "ASA": Search(workloads.angular_self_attention, "attention._tiling", _MIXING),
    "ASA, backward": Search(workloads.angular_self_attention, "attention._gradient_tiling", _MIXING_GRADIENT, True),
    "windows hw": Search(partial(workloads.window_attention, plane="hw", window=(5, 5)), "windows._tiling", _WINDOWS),
    "reconstruct, weights": Search(workloads.reconstruct, "reconstruction._gradient_tiling", _TWO_GRADIENTS, True),
    "patterns": Search(workloads.multi_pattern_conv, "patterns._tiling", _PATTERNS),
    "patterns, backward": Search(workloads.multi_pattern_conv, "patterns._tiling", [{}], True),
    **{
        name + ", backward" * backward: Search(workload, tiling, changes, backward)
        for name, workload, tiling, changes in [
            ("windows wv", workloads.window_attention, "windows._tiling", _WINDOWS),
            ("reconstruct", workloads.reconstruct, "reconstruction._tiling", _TWO_LAYERS),
            ("cost", workloads.cost_volume, "cost._tiling", _COSTS),
            ("warp", _enlarged(workloads.warp_to_center), "warp._tiling", _WARP),
            ("occlusion", _enlarged(workloads.occlusion_maps), "warp._tiling", _WARP),
        ]
        for backward in (False, True)
    },
}
