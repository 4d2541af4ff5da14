"""Single ops: ours, their plain definitions eager and compiled, and the usual code for them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import lfrestore as lfr
from lfrestore import ops
from lfrestore.ops.selfcheck import workloads

from . import usual
from .timing import OURS, Case, Entry, Machine


class Size(NamedTuple):
    batch: int = 1
    grid: tuple[int, int] = (5, 5)
    channels: int = 64
    view: tuple[int, int] = (128, 128)


@dataclass(frozen=True)
class Work:
    """`op(*inputs)`, whose gradients are those of its inputs and of any `weights` that it holds."""

    op: Callable[..., Tensor]
    inputs: list[Tensor]
    usual_code: Callable[..., Tensor] | None = None
    weights: Sequence[Tensor] = ()


def entries(work: Work, machine: Machine, backward: bool, rivals: bool = True) -> dict[str, Entry]:
    """On a CPU, ours is the plain definition."""
    inputs = [x.detach().requires_grad_(backward and not work.weights) for x in work.inputs]
    upstream: list[Tensor] = []

    def entry(op: Callable[..., Tensor], backend: Any) -> Entry:
        def run() -> list[Tensor]:
            with ops.backend(backend), torch.set_grad_enabled(backward):
                y = op(*inputs)
            if backward and not upstream:
                upstream.append(torch.randn_like(y) / 64)
            return [y, *(torch.autograd.grad(y, work.weights or inputs, upstream[0].to(y.dtype)) if backward else ())]

        return Entry(run)

    made = {OURS: entry(work.op, "triton" if machine.gpu else "torch")}
    if machine.gpu:
        made["definition"] = entry(work.op, "torch")
    if rivals and work.usual_code is not None:
        made["usual code"] = entry(work.usual_code, "torch")
    if rivals and machine.compile:
        for name, op in (("definition", work.op), ("usual code", work.usual_code)):
            if op is not None:
                made[f"{name}, compiled"] = entry(torch.compile(op, dynamic=False), "torch")
    return made


def _setting(machine: Machine, size: Size) -> workloads.Setting:
    return workloads.Setting(machine.device, torch.float16 if machine.gpu else torch.float32, *size)


def _features(machine: Machine, size: Size) -> Tensor:
    return _setting(machine, size).features()


def _conv(machine: Machine, size: Size, plane: str) -> Work:
    return Work(*workloads.plane_conv(_setting(machine, size), plane), partial(usual.convolve, plane=plane, slope=0.2))


def _angular_attention(machine: Machine, size: Size) -> Work:
    return Work(*workloads.angular_self_attention(_setting(machine, size)), usual.attend_to_views)


def _epi_attention(machine: Machine, size: Size) -> Work:
    options = {"heads": max(1, size.channels // 16), "window": 11}
    operands = [_features(machine, size) for _ in range(3)]
    return Work(partial(ops.epi_attention, **options), operands, partial(usual.attend_in_epis, **options))


def _patterns(machine: Machine, size: Size) -> Work:
    x = _features(machine, size)
    layer = ops.MultiPatternConv(size.channels).to(x)
    return Work(layer, [x], weights=[*layer.parameters()])


def _reconstruction(machine: Machine, size: Size) -> Work:
    return Work(*workloads.reconstruct(_setting(machine, size)), usual.reconstruct)


def _costs(machine: Machine, size: Size) -> Work:
    """With OACC-Net's eight channels of features, and twice `channels` of costs."""
    x, maps = (_features(machine, size._replace(channels=count)).contiguous() for count in (8, 1))
    operands = [x, _setting(machine, size).random(8, size.channels // 4, *size.grid), maps.sigmoid()]
    return Work(lambda x, weight, maps: ops.cost_volume(x, range(-4, 5), weight, maps), operands)


def _warp(machine: Machine, size: Size, op: Callable[..., Tensor] = ops.warp_to_center) -> Work:
    """RGB views, and a rendered scene's disparity."""
    disparity = lfr.data.render_scenes(size.batch, (1, 1), size.view, device=machine.device).center_disparity
    return Work(op, [torch.rand(size.batch, *size.grid, 3, *size.view, device=machine.device), disparity])


def _case(name: str, make: Callable[..., Work], size: Size, machine: Machine, goal: str = "", **options: bool) -> Case:
    options = {"backward": False} | options
    return Case(
        f"{name}, with backward" if options["backward"] else name,
        lambda: entries(make(machine, size), machine, **options),
        goal,
        tolerance=5e-3,
        one_op=True,
        pixels=size.batch * math.prod(size.grid) * math.prod(size.view),
    )


def cases(machine: Machine) -> Iterator[Case]:
    scene = Size(view=(machine.side, machine.side))
    for plane in ("hw", "uv", "uh", "vw", "uw", "vh"):
        yield _case(f"plane_conv {plane}", partial(_conv, plane=plane), scene, machine, machine.goal(gpu="58 µs"))
    yield _case("plane_conv uh", partial(_conv, plane="uh"), scene, machine, backward=True)
    enlarged, twice = Size(view=(4 * machine.side,) * 2), "2x the compiled definition"
    for name, make, size, goal in [
        ("angular_self_attention", _angular_attention, scene, "100 µs forward"),
        ("epi_attention, 128 channels", _epi_attention, scene._replace(channels=128), twice),
        ("MultiPatternConv, 32 channels", _patterns, scene._replace(channels=32), twice),
        ("reconstruct, x4", _reconstruction, scene, ""),
        ("cost_volume, 9 disparities", _costs, scene, twice),
        ("warp_to_center, 512x512 RGB", _warp, enlarged, twice),
        ("occlusion_maps, 512x512 RGB", partial(_warp, op=ops.occlusion_maps), enlarged, twice),
    ]:
        for backward in (False, True):
            yield _case(name, make, size, machine, machine.goal(gpu=goal), backward=backward)
    yield Case("tucker_core, 32 groups of 49x64x24", partial(_tucker, machine), machine.goal(gpu="10 ms"), 0.02)


def _tucker(machine: Machine) -> dict[str, Entry]:
    """A core's signs are arbitrary, so magnitudes are compared."""
    import tensorly
    from tensorly.decomposition import tucker

    groups, ranks = torch.randn(2 if machine.small else 32, 49, 64, 24, device=machine.device), (8, 16, 8)

    def in_a_loop() -> Tensor:
        with tensorly.backend_context("pytorch"):
            return torch.stack([tucker(group, list(ranks), n_iter_max=0)[0].abs() for group in groups])

    return {OURS: Entry(lambda: ops.tucker_core(groups, ranks).abs()), "tensorly": Entry(in_a_loop)}


def other_sizes(machine: Machine) -> Iterator[Case]:
    """One thing at a time is changed from 3x3 views of 96x96 with 32 channels."""
    base = Size(grid=(3, 3), channels=32, view=(8, 8) if machine.small else (96, 96))
    changes = {
        "base": {},
        "3x7 views": {"grid": (3, 7)},
        "17x17 views": {"grid": (17, 17)},
        "31x47": {"view": (31, 47)},
        "1080x1920": {"view": (9, 16) if machine.small else (1080, 1920)},
        "20 channels": {"channels": 20},
        "128 channels": {"channels": 128},
        "batch 64": {"batch": 64},
    }
    works = {
        "plane_conv uh": partial(_conv, plane="uh"),
        "angular_self_attention": _angular_attention,
        "epi_attention": _epi_attention,
        "MultiPatternConv": _patterns,
        "reconstruct": _reconstruction,
        "cost_volume": _costs,
        "warp_to_center": _warp,
    }
    for name, make in works.items():
        for label, change in changes.items():
            yield _case(f"{name}: {label}", make, base._replace(**change), machine, rivals=False)
