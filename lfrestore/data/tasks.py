"""Tasks: how clean light fields become inputs and targets, and how an answer is judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..degradations.underwater_augment import as_whole_frames, random_dive
from ..metrics import badpix, delta_e, mse_x100, psnr, ssim
from ..ops import resize
from ..ops.color import as_rgb
from ..registry.spec import TASKS
from ..utils.random import BatchRandom
from ..utils.suggest import unknown_name

Batch = tuple[Tensor, ...]  # The input and its target, then anything more that a model's own loss can use.
Score = Callable[[Tensor, Tensor], Tensor]

_COLOR_METRICS: dict[str, Score] = {"psnr": partial(psnr, luma=False), "ssim": partial(ssim, luma=False, data_range=1)}


@dataclass(frozen=True)
class Clean:
    """What a task makes a batch from.

    Attributes:
        views: (B, U, V, C, H, W), in the model's colour space.
        disparity: (B, H, W) on the centre view, where it is known.
        scale: the model's.
        dice: seeded random numbers, with one row for each scene.
        rendered: the views are free of noise, as no camera's are.
    """

    views: Tensor
    disparity: Tensor | None
    scale: int
    dice: BatchRandom
    rendered: bool = False


@dataclass(frozen=True)
class Task:
    """See `register_task`."""

    make_batch: Callable[[Clean], Batch] | None = None
    loss: Score = F.l1_loss
    metrics: Mapping[str, Score] = field(default_factory=lambda: _COLOR_METRICS)
    lower_is_better: bool = False


def register_task(
    name: str,
    make_batch: Callable[[Clean], Batch] | None = None,
    *,
    loss: Score = F.l1_loss,
    metrics: Mapping[str, Score] | None = None,
    lower_is_better: bool = False,
) -> None:
    """Add a task that models can be registered for, and that `train` and `evaluate` then know.

    Args:
        name: registering it again replaces it. The built-in names cannot be replaced.
        make_batch: the model's input and its target, from clean light fields. Without it, the task needs pairs.
        loss: `loss(output, target)`.
        metrics: `metric(output, target)` for one scene, by name; PSNR and SSIM over all channels by default. The first
            picks a training run's best weights.
        lower_is_better: for the first metric.

    >>> register_task("denoising", lambda clean: (clean.views + 0.1 * clean.dice.noise_like(clean.views), clean.views))
    """
    if name in _BUILT_IN:
        raise ValueError(f"{name!r} is a built-in task; register yours under another name")
    _tasks[name] = Task(make_batch, loss, metrics or _COLOR_METRICS, lower_is_better)
    if name not in TASKS:
        TASKS.append(name)


def get_task(name: str) -> Task:
    if name not in _tasks:
        raise unknown_name("task", name, _tasks)
    return _tasks[name]


def batch_maker(task: str) -> Callable[[Clean], Batch]:
    if (make_batch := get_task(task).make_batch) is None:
        raise ValueError(
            f"a {task} model needs inputs and targets; name the targets' folder with reference= (--reference)"
        )
    return make_batch


def _shrunken(clean: Clean) -> Batch:
    if not clean.rendered:
        return resize(clean.views, 1 / clean.scale), clean.views
    # Noise enters before shrinking, as in a benchmark, or after, as in a camera.
    sharp = _noisy(clean.views, clean.dice, share=0.3, levels=(1e-3, 1.5e-2))
    return _noisy(resize(sharp, 1 / clean.scale), clean.dice, share=0.25, levels=(2e-4, 8e-3)), sharp


def _with_disparity(clean: Clean) -> Batch:
    if clean.disparity is None:
        raise ValueError("it has no true disparity; expected disparity.pfm or gt_disp_lowres.pfm beside the views")
    views = _noisy(clean.views, clean.dice, share=0.7, levels=(5e-4, 2e-2)) if clean.rendered else clean.views
    return views, clean.disparity


def _under_random_water(clean: Clean) -> Batch:
    views = as_rgb(clean.views)
    assert clean.disparity is not None  # Every source gives this task a true or an estimated one.
    return random_dive(as_whole_frames(views, clean.dice) if clean.rendered else views, clean.disparity, clean.dice)


def _noisy(views: Tensor, dice: BatchRandom, share: float, levels: tuple[float, float]) -> Tensor:
    level = dice.log_uniform(*levels) * dice.chance(share)
    return torch.addcmul(views, dice.noise_like(views), level.view(-1, 1, 1, 1, 1, 1))


_BUILT_IN = {
    "super_resolution": Task(_shrunken, metrics={"psnr": psnr, "ssim": ssim}),
    "disparity": Task(_with_disparity, metrics={"badpix": badpix, "mse_x100": mse_x100}, lower_is_better=True),
    "underwater": Task(_under_random_water, metrics=_COLOR_METRICS | {"delta_e": delta_e}),
    "paired": Task(),
}
_tasks = dict(_BUILT_IN)
