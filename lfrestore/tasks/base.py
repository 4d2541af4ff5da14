"""The `Task` interface: everything that differs between the things a model can be for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from ..degradations import Degradation, DegradationLike, as_degradation, degrade
from ..geometry.disparity import disparity_or_estimate
from ..geometry.orientation import reorder_by_depth
from ..lightfield import LightField
from ..metrics import psnr, ssim
from ..ops.tensors import cropped_to_multiple
from ..utils.random import BatchRandom

Batch = tuple[Tensor, ...]  # The input and its target, then anything more that a model's own loss can use.
Score = Callable[[Tensor, Tensor], Tensor]
Metric = Callable[[Tensor, Tensor], Tensor | float | None]  # None for a scene that it does not apply to.
Color = Literal["luma", "rgb", "any"]
Grid = tuple[int, int]

RGB_METRICS: Mapping[str, Score] = {"psnr": partial(psnr, luma=False), "ssim": partial(ssim, luma=False, data_range=1)}


@dataclass(frozen=True)
class Clean:
    """Clean light fields, from which a task makes a batch.

    Attributes:
        views: (B, U, V, C, H, W).
        disparity: (B, H, W) on the centre view, where it is known.
        scale: the model's.
        dice: seeded random numbers, with one row for each scene.
        rendered: the views come from the renderer, and so lack the noise that any camera's have.
        view_disparity: (B, U, V, H, W) on every view, which only the renderer knows.
    """

    views: Tensor
    disparity: Tensor | None
    scale: int
    dice: BatchRandom
    rendered: bool = False
    view_disparity: Tensor | None = None


class Task:
    """Tell `restore`, `train` and `evaluate` what a kind of model does. Subclass it, and pass one to `register_task`.

    The defaults describe a model that maps RGB views to RGB views, so most tasks need only a name and a degradation.

    Attributes:
        name: what `register_model` calls it.
        color: what its models take unless they say otherwise: BT.601 "luma", "rgb", or "any" channels.
        outputs_views: False if the output is a (B, H, W) disparity map of the centre view.
        upsamples: its models take a `scale` argument, and the small views that BasicLFSR stores are their input.
        brightens: its models get dark captures brightened, and their output is darkened again.
        needs_depth_order: its models get the views in the order in which nearer things have the higher disparities,
            so training never reverses them.
        fewest_views: training leaves out a scene with fewer.
        needs_disparity: `make_batch` reads `Clean.disparity`.
        metrics: `metric(output, target)` for one (U, V, C, H, W) scene, by name. The first picks the best weights.
        lower_is_better: for the first metric.
        scores_luma: the metrics get the luma of the output and the target.
        clamps: the output is clamped to [0, 1] before it is scored.
        protocols: those that `evaluate` can follow, the default first.
        test_views: the central views that `evaluate` reads from files by default. None takes them all.
        validation_degradation: for validating on clean scenes, where `test_pair` would not degrade them.

    Example:
        >>> from lfrestore.degradations import Blur
        >>> class Deblurring(Task):
        ...     name = "deblurring"
        ...     def default_degradation(self, scale):
        ...         return Blur((0.5, 3))
    """

    name: str = ""
    color: Color = "rgb"
    outputs_views: bool = True
    upsamples: bool = False
    brightens: bool = False
    needs_depth_order: bool = False
    fewest_views: int = 1
    needs_disparity: bool = False
    metrics: Mapping[str, Score] = RGB_METRICS
    lower_is_better: bool = False
    scores_luma: bool = False
    clamps: bool = False
    protocols: tuple[str, ...] = ("full-frame",)
    test_views: Grid | None = None
    validation_degradation: Degradation | None = None

    # The output

    def with_grids(self, views: Grid | None = None, to_views: Grid | None = None) -> "Task":
        """Return the task that makes inputs of these `views`, and outputs of `to_views`. None changes neither.

        Raises:
            ValueError: `to_views` is given, and this task lets nobody choose its output's grid.
        """
        if to_views is not None:
            raise ValueError(
                f"a {self.name} model makes no new views; leave to_views= (--to-views) out, or use a model that does, "
                "such as epifold_views"
            )
        return self

    def output_grid(self, grid: Grid) -> Grid:
        """Return the (U, V) of the output for an input of this `grid`. Clean scenes are read with that many views."""
        return grid

    def given_views(self, grid: Grid) -> tuple[slice, slice] | None:
        """Return the output's rows and columns that are an input of this `grid` itself, and so are never scored."""
        return None

    def output_shape(self, shape: Sequence[int], scale: int) -> tuple[int, ...]:
        """Return the shape that a model must give for an input of this (B, U, V, C, H, W) `shape`."""
        batch, rows, columns, channels, height, width = shape
        return batch, *self.output_grid((rows, columns)), channels, height * scale, width * scale

    # Training

    def default_degradation(self, scale: int) -> DegradationLike | None:
        """Return what makes a model's input from clean views, or None if the task needs stored pairs."""
        return None

    def input_views(self, views: Tensor) -> Tensor:
        """Pick the views that the model gets from degraded (B, U, V, C, H, W) views on the output's grid."""
        return views

    def target(self, clean: Clean) -> Tensor:
        """Return what a model should make of the degraded `clean` views."""
        return clean.views

    def make_batch(self, clean: Clean) -> Batch:
        """Make a batch of inputs and targets, where the caller has named no degradation."""
        return self.degraded_batch(clean, as_degradation(self.default_degradation(clean.scale) or []))

    def degraded_batch(self, clean: Clean, degradation: Degradation) -> Batch:
        """Make a batch of inputs and targets with this `degradation`."""
        return self.input_views(degradation.apply(clean.views, clean.dice, clean.disparity)), self.target(clean)

    @property
    def _has_own_batches(self) -> bool:
        return getattr(self.make_batch, "__func__", None) is not Task.make_batch

    def batch_maker(self, scale: int, degradation: Degradation | None = None) -> Callable[[Clean], Batch]:
        """Return the function that makes batches for a model of this `scale`, with the caller's `degradation` if any.

        Raises:
            ValueError: there is no way to make an input, or the degradation has another scale than the model.
        """
        if degradation is None:
            if not self._has_own_batches and self.default_degradation(scale) is None:
                raise ValueError(
                    f"a {self.name} model needs inputs and targets; name the targets' folder with reference= "
                    "(--reference), or make the inputs with degradation="
                )
            return self.make_batch
        if degradation.scale != scale:
            raise ValueError(
                f"the model enlarges by {scale}, but the degradation {degradation} shrinks by {degradation.scale}; "
                f"use a model of scale {degradation.scale}, or a degradation with Downsample({scale}) in it"
            )
        return partial(self.degraded_batch, degradation=degradation)

    def training_scene(self, scene: LightField, scale: int, degradation: Degradation | None = None) -> LightField:
        """Prepare a clean scene to be cut into patches. It has a disparity only if making a batch needs one."""
        chosen = degradation or as_degradation(self.default_degradation(scale) or [])
        with_disparity = self.needs_disparity or chosen.needs_disparity
        if with_disparity or self.needs_depth_order:
            scene, _ = reorder_by_depth(scene)
        return LightField(scene.data, disparity_or_estimate(scene) if with_disparity else None)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Compute the training loss, where neither the caller nor the model has one. The default is L1."""
        return F.l1_loss(output, target)

    # Scoring

    def for_degradation(self, degradation: Degradation) -> "Task":
        """Return the task whose protocol and metrics apply when the caller names this `degradation`."""
        return self

    def has_targets(self, degradation: Degradation | None) -> bool:
        """Tell whether scenes without a reference folder have targets. If not, they are inputs as they are."""
        return True

    def optional_metrics(self, has_targets: bool) -> Mapping[str, Callable[[], Metric]]:
        """Name the further metrics that `evaluate` computes. Each one's builder may raise `FileNotFoundError`."""
        return {}

    def size_multiple(self, scale: int) -> int:
        """Return the number that a test scene's height and width are cropped to a multiple of."""
        return scale

    def test_pair(
        self, scene: LightField, scale: int, seed: int, degradation: Degradation | None = None
    ) -> tuple[Tensor, Tensor]:
        """Make a (U, V, C, H, W) input and its target from a whole clean scene."""
        if degradation is None and not self._has_own_batches:
            degradation = as_degradation(self.default_degradation(scale) or [])
        multiple = self.size_multiple(scale)
        views = cropped_to_multiple(scene.data, multiple)
        disparity = None if scene.disparity is None else cropped_to_multiple(scene.disparity, multiple)
        if degradation is None and self.needs_disparity and disparity is None:
            disparity = disparity_or_estimate(LightField(views))
        random = BatchRandom(seed, 1, views.device)
        clean = Clean(views[None], None if disparity is None else disparity[None], scale, random)
        if degradation is None:
            inputs, targets, *_ = self.make_batch(clean)
            return inputs[0], targets[0]
        inputs = self.input_views(degrade(LightField(views, disparity), degradation, seed=seed).data[None])[0]
        return inputs, self.target(clean)[0]
