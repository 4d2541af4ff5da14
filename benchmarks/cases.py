"""The work that is timed. A scene is 5x5 views of 128x128; a sample is 5x5 views of 32x32."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

import lfrestore as lfr
from lfrestore import ops

GRID, SIDE, CHANNELS = (5, 5), 128, 64


@dataclass
class Case:
    """`work(*inputs)` is timed on the kernels and on the plain definitions, eager and compiled."""

    name: str
    work: Callable[..., Tensor]
    inputs: list[Tensor]
    trained: list[Tensor] = field(default_factory=list)  # With these, the backward pass is timed too.
    usual_code: Callable[..., Tensor] | None = None  # A further rival: the way that published models write it.
    whole_model: bool = False


def conv2d_between_permutes(x: Tensor, weight: Tensor, plane: str) -> Tensor:
    others = " ".join(axis for axis in "uvhw" if axis not in plane)
    folded = f"(b {others}) {' '.join(plane)} c"
    images = rearrange(x, f"b u v c h w -> {folded}").contiguous().movedim(-1, 1)
    y = F.leaky_relu(F.conv2d(images, weight, padding=1), 0.2, inplace=True).movedim(1, -1)
    sizes = dict(zip("buvchw", x.shape, strict=True))
    return rearrange(y, f"{folded} -> b u v h w c", **sizes).contiguous().movedim(-1, 3)


def with_backward(case: Case) -> Iterator[Case]:
    yield case
    inputs = [tensor.detach().requires_grad_() for tensor in case.inputs]
    yield Case(f"{case.name}, with backward", case.work, inputs, inputs, case.usual_code)


def op_cases(device: torch.device) -> Iterator[Case]:
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    random = partial(torch.randn, device=device, dtype=dtype)
    features = random(1, *GRID, SIDE, SIDE, CHANNELS).movedim(-1, 3)
    weight = random(CHANNELS, CHANNELS, 3, 3) / 24
    for plane in ("hw", "uv", "uh", "vw", "uw", "vh"):
        work = partial(ops.plane_conv, plane=plane, activation="leaky_relu")
        usual_code = partial(conv2d_between_permutes, plane=plane)
        case = Case(f"plane_conv {plane}", work, [features, weight], usual_code=usual_code)
        yield from with_backward(case) if plane in ("hw", "uh") else [case]
    projections = [random(CHANNELS, CHANNELS) / 8 for _ in range(2)]
    yield from with_backward(Case("angular_self_attention", ops.angular_self_attention, [features, *projections]))

    scene = lfr.data.render_scenes(1, GRID, (512, 512), device=device)
    for op in (ops.warp_to_center, ops.occlusion_maps):
        yield from with_backward(Case(f"{op.__name__} 512x512 RGB", op, [scene.views, scene.center_disparity]))
    volume = partial(ops.cost_volume, disparities=range(-4, 5))
    operands = [random(1, *GRID, 8, SIDE, SIDE), random(8, 16, *GRID), random(1, *GRID, 1, SIDE, SIDE).sigmoid()]
    yield from with_backward(Case("cost_volume", lambda x, w, m: volume(x, weight=w, maps=m), operands))


def model_cases(device: torch.device) -> Iterator[Case]:
    views = lfr.data.render_scenes(1, GRID, (SIDE, SIDE), luma=True, device=device).views
    samples = rearrange(views, "1 u v c (a h) (b w) -> (a b) u v c h w", h=32, w=32)
    in_fp16 = torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")
    for name in ("oht_t", "oht_b"):
        model = lfr.create_model(name, scale=4).to(device).eval()
        # At its initial size the network's part of the output would be too small for the check to see.
        torch.nn.init.xavier_uniform_(model.get_parameter("reconstructor.output.weight"))
        run = in_fp16(model)
        yield Case(f"{name} x4, network", run, [views, torch.ones_like(views)], whole_model=True)
        yield Case(f"{name} x4, with disparity and maps", run, [views], whole_model=True)
        if name == "oht_b" and device.type == "cuda":
            inputs = [samples, torch.ones_like(samples)]
            yield Case(f"{name} x4, 16 samples, with backward", run, inputs, [*model.parameters()], whole_model=True)
