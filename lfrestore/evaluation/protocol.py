"""The steps from a scene's files to a model's answer, under each protocol."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..degradations.water import Water, add_water
from ..geometry.exposure import exposure_gain
from ..geometry.orientation import find_order
from ..geometry.view_order import ViewOrder
from ..inference.color import from_model
from ..inference.disparity import estimate_disparity
from ..inference.tiled_runner import TiledRunner
from ..io.basiclfsr import SIZE_MULTIPLE
from ..io.dispatch import read_light_field
from ..io.h5 import stored_low_resolution
from ..io.options import ReadOptions, named
from ..lightfield import LightField
from ..models import Interpolation
from ..ops import rgb_to_luma
from ..ops.color import as_rgb
from ..ops.tensors import cropped_to_multiple
from ..registry.metadata import unwrapped
from ..registry.spec import BASICLFSR_MARGIN, BASICLFSR_PATCH, ModelSpec
from ..tasks import Clean, get_task
from ..utils.random import BatchRandom
from ..utils.suggest import unknown_name

PROTOCOLS = ("basiclfsr", "full-frame")


class BenchmarkOptions(ReadOptions):
    """Where the views cannot be centred, BasicLFSR leans to the top left, and `load` keeps the centre view."""

    def window(self, grid: tuple[int, int], path: Path) -> tuple[slice, slice]:
        counts = [part.stop - part.start for part in super().window(grid, path)]
        rows, columns = (slice((held - n) // 2, (held + n) // 2) for held, n in zip(grid, counts, strict=True))
        return rows, columns


def checked_protocol(protocol: str | None, task: str) -> str:
    if protocol is None:
        return "basiclfsr" if task == "super_resolution" else "full-frame"
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    if protocol == "basiclfsr" and task != "super_resolution":
        raise ValueError(f"the basiclfsr protocol is for super-resolution; {task} models run under full-frame")
    return protocol


class Pair(NamedTuple):
    """A scene's input, (U, V, C, H, W), its target, and the bit depth that it was stored in."""

    views: Tensor
    target: Tensor
    bits: int | None


def read_pair(
    path: Path, reference: Path | None, task: str, scale: int, options: ReadOptions, seed: int, water: Water | None
) -> Pair:
    """Read a scene's input and target: as they are stored, or else as the task makes them.

    An underwater scene with neither a reference nor `water` to add is taken as it is, and stands for its own target.
    """
    scene = read_light_field(path, options)
    if reference is not None:
        views, target = scene.data, read_light_field(reference, options).data
        if views.shape[2] != target.shape[2]:
            views, target = as_rgb(views), as_rgb(target)
    elif task == "underwater":
        target = as_rgb(scene.data)
        views = target if water is None else add_water(scene, water, seed=seed).data.mul_(255).round_().div_(255)
    elif task == "super_resolution" and (low := stored_low_resolution(path, options)) is not None:
        views, target = low.data, scene.data
    else:
        make_batch = get_task(task).batch_maker(scale)
        with named(path):
            multiple = math.lcm(SIZE_MULTIPLE, scale) if task == "super_resolution" else scale
            clean = cropped_to_multiple(scene.data, multiple)[None]
            if task == "disparity" and scene.disparity_estimated:
                raise ValueError("its disparity is an estimate; expected the true one, as gt_disp_lowres.pfm")
            disparity = None if scene.disparity is None else cropped_to_multiple(scene.disparity, multiple)[None]
            views, target = (
                x[0] for x in make_batch(Clean(clean, disparity, scale, BatchRandom(seed, 1, clean.device)))
            )
    expected = (*views.shape[:3], views.shape[3] * scale, views.shape[4] * scale)
    if task != "disparity" and target.shape != expected:
        raise ValueError(
            f"{reference or path}: at x{scale} an input of shape {tuple(views.shape)} needs a target of {expected}, "
            f"got {tuple(target.shape)}"
        )
    return Pair(views, target, scene.bits)


@dataclass(frozen=True)
class EvaluatedModel:
    """A model in eval mode on `device`, with how it is to be run. Its `spec` states its scale."""

    label: str
    model: nn.Module
    spec: ModelSpec
    protocol: str
    device: torch.device
    precision: str
    tile: int | None
    self_ensemble: bool
    seed: int = 0

    @property
    def answers_in_luma(self) -> bool:
        return self.spec.task == "super_resolution" and (self.spec.color == "luma" or self._interpolates)

    @property
    def _interpolates(self) -> bool:
        return isinstance(unwrapped(self.model), Interpolation)

    @property
    def corrects_order(self) -> bool:
        return self.protocol == "full-frame" and self.spec.uses_parallax

    def answer(self, views: Tensor, progress: bool, order: ViewOrder | None = None) -> Tensor:
        """Run the model, and return its output on the device. Super-resolution is not clamped.

        Under `full-frame` the model gets the views as in `restore`: in their `order`, which is found unless given.
        """
        order = (order or find_order(LightField(views))) if self.corrects_order else ViewOrder()
        self.spec.check_grid(order.grid(views.shape[:2]))
        views, spec = views.to(self.device), self.spec
        gain = exposure_gain(views) if self.protocol == "full-frame" and spec.task == "super_resolution" else 1.0
        # Luma has an offset, so a gain must come before it.
        if self.answers_in_luma and gain == 1:
            views, spec = rgb_to_luma(views), replace(spec, color="any")
        if self.protocol == "basiclfsr" and not self._interpolates:
            spec = replace(spec, patch=BASICLFSR_PATCH, tile_margin=BASICLFSR_MARGIN)
        settings = self.device, self.precision, self.self_ensemble, order, progress, self.seed, gain
        job = TiledRunner(views, self.model, spec, *settings)
        if spec.task == "disparity":
            return estimate_disparity(job, self.tile)
        output = job.output(self.tile)
        if self.answers_in_luma and gain != 1:
            return rgb_to_luma(output)
        return output.clamp_(0, 1) if spec.task in ("underwater", "paired") else output

    def comparable(self, answer: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Both on the device and, for super-resolution, as luma."""
        target = target.to(self.device)
        if self.spec.task != "super_resolution":
            return answer, target
        return answer if self.answers_in_luma else rgb_to_luma(answer), rgb_to_luma(target)

    def in_color(self, answer: Tensor, views: Tensor) -> Tensor:
        """An `answer` with the channels of the `views` that it came from, clamped."""
        if self.answers_in_luma:
            answer = from_model(answer, views.to(self.device), replace(self.spec, color="luma"))
        return answer.clamp(0, 1)
