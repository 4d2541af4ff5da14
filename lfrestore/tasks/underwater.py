"""Underwater enhancement."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from torch import Tensor

from ..degradations import Degradation, Water
from ..degradations.underwater_augment import as_whole_frames, underwater_augment
from ..geometry.disparity import sweep_central_views
from ..geometry.orientation import mirrored_axes
from ..lightfield import LightField
from ..metrics import HCI_BORDER, ccf, delta_e, learned_metric, uciqe, uiqm
from ..metrics.fog import FogModel
from ..ops.color import as_rgb
from .base import RGB_METRICS, Batch, Clean, Metric, Score, Task

FADE_VARIABLE = "LFRESTORE_FADE"

_METRICS: Mapping[str, Score] = {**RGB_METRICS, "delta_e": delta_e}


class Underwater(Task):
    """Remove water's colour cast and haze. Scored on clamped RGB, and by metrics that need no reference."""

    name = "underwater"
    needs_disparity = clamps = True
    metrics = _METRICS
    validation_degradation = Water("III")

    def make_batch(self, clean: Clean) -> Batch:
        """Put each scene under its own random water. The centre view's disparity comes third, as (B, 1, 1, 1, H, W)."""
        views = as_rgb(clean.views)
        assert clean.disparity is not None  # See `needs_disparity`.
        views = as_whole_frames(views, clean.dice) if clean.rendered else views
        # In the shape of views, it keeps its sign where training reverses their order.
        return *underwater_augment(views, clean.disparity, clean.dice), clean.disparity[:, None, None, None]

    def has_targets(self, degradation: Degradation | None) -> bool:
        """Take scenes to be under water already, unless the caller names a degradation."""
        return degradation is not None

    def test_pair(
        self, scene: LightField, scale: int, seed: int, degradation: Degradation | None = None
    ) -> tuple[Tensor, Tensor]:
        """Round the degraded views to 8 bits, as a camera does. With no degradation, the scene is its own target."""
        if degradation is None:
            return (views := as_rgb(scene.data)), views
        views, target = super().test_pair(scene, scale, seed, degradation)
        return as_rgb(views.mul(255).round_().div_(255)), as_rgb(target)

    def optional_metrics(self, has_targets: bool) -> Mapping[str, Callable[[], Metric]]:
        """Name the perceptual and geometric metrics, and those that need no reference."""
        builders: dict[str, Callable[[], Metric]] = {}
        if has_targets:
            builders |= {"lpips": partial(learned_metric, "lpips"), "disparity_error": lambda: disparity_error}
        return builders | {
            "uiqm": lambda: _without_reference(uiqm),
            "uciqe": lambda: _without_reference(uciqe),
            "ccf": _ccf,
            "brisque": lambda: _without_reference(learned_metric("brisque")),
            "nima": lambda: _without_reference(learned_metric("nima")),
        }


def disparity_error(restored: Tensor, reference: Tensor) -> Tensor | None:
    """Compute the mean distance, in pixels a view, between the plane-sweep disparities of two (U, V, C, H, W)."""
    if restored.shape[0] * restored.shape[1] == 1:
        return None
    axes = mirrored_axes(LightField(reference))
    first, second = (sweep_central_views(views.flip(axes)) for views in (restored, reference))
    border = min(HCI_BORDER, min(first.shape) // 4)
    return (first - second)[border : len(first) - border, border : first.shape[1] - border].abs().mean()


vars(disparity_error)["needs_whole_grid"] = True  # Or it would get the bright views alone, as one row.


def _without_reference(metric: Callable[[Tensor], Tensor], smallest_side: int = 8) -> Metric:
    return lambda views, _: metric(views) if min(views.shape[-2:]) >= smallest_side else None


def _ccf() -> Metric:
    if FADE_VARIABLE not in os.environ:
        raise FileNotFoundError(f"set {FADE_VARIABLE} to the folder of FADE's release, whose statistics it needs")
    return _without_reference(partial(ccf, fade=FogModel(os.environ[FADE_VARIABLE])), 64)
