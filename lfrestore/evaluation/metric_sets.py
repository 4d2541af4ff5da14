"""Which scores a table has."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from torch import Tensor

from ..geometry.disparity import sweep_central_views
from ..geometry.orientation import mirrored_axes
from ..lightfield import LightField
from ..metrics import HCI_BORDER, ccf, learned_metric, psnr, ssim, uciqe, uiqm
from ..metrics.fog import FogModel
from ..tasks import get_task
from ..utils.suggest import unknown_name

# It gives None for a scene that it does not apply to.
Metric = Callable[[Tensor, Tensor], Tensor | None]

FADE_VARIABLE = "LFRESTORE_FADE"


def choose_metrics(task: str, has_targets: bool, names: Sequence[str] | None) -> tuple[dict[str, Metric], list[str]]:
    """The task's metrics, or those of them that are named, and a note on each that cannot be had."""
    makers: dict[str, Callable[[], Metric]] = {}
    if has_targets:
        makers |= {name: partial(lambda metric: metric, metric) for name, metric in get_task(task).metrics.items()}
    if task == "underwater":
        if has_targets:
            makers |= {"lpips": partial(learned_metric, "lpips"), "disparity_error": lambda: disparity_error}
        makers |= {"uiqm": lambda: _blind(uiqm), "uciqe": lambda: _blind(uciqe), "ccf": _ccf}
        makers |= {"brisque": lambda: _blind(learned_metric("brisque")), "nima": lambda: _blind(learned_metric("nima"))}
    metrics, notes = {}, []
    for name in names or makers:
        if name not in makers:
            raise unknown_name("metric" if has_targets else "metric without reference= (--reference):", name, makers)
        try:
            metrics[name] = makers[name]()
        except FileNotFoundError as error:
            notes.append(f"{name.upper()} is left out: {error}")
    if not metrics:
        raise ValueError("; ".join(notes))
    return metrics, notes


def describe_metrics(metrics: Mapping[str, Metric], on_luma: bool) -> str:
    """Say which PSNR and SSIM these are, since their variants differ by decibels. `on_luma` holds for all of them."""
    parts = []
    for name, metric in metrics.items():
        if (function := getattr(metric, "func", metric)) in (psnr, ssim):
            settings = {key: each.default for key, each in inspect.signature(metric).parameters.items()}
            channels = "luma" if on_luma or settings["luma"] else "RGB"
            data_range = f" with a data range of {settings['data_range']:g}" if function is ssim else ""
            parts.append(f"{name.upper()} on {channels}{data_range}")
    return ", ".join(parts)


def disparity_error(restored: Tensor, reference: Tensor) -> Tensor | None:
    """The mean distance, in pixels a view, between `plane_sweep`'s disparities of two (U, V, C, H, W) light fields."""
    if restored.shape[0] * restored.shape[1] == 1:
        return None
    axes = mirrored_axes(LightField(reference))
    first, second = (sweep_central_views(views.flip(axes)) for views in (restored, reference))
    border = min(HCI_BORDER, min(first.shape) // 4)
    return (first - second)[border : len(first) - border, border : first.shape[1] - border].abs().mean()


def _blind(metric: Callable[[Tensor], Tensor], side: int = 8) -> Metric:
    return lambda views, _: metric(views) if min(views.shape[-2:]) >= side else None


def _ccf() -> Metric:
    if FADE_VARIABLE not in os.environ:
        raise FileNotFoundError(f"set {FADE_VARIABLE} to the folder of FADE's release, whose statistics it needs")
    return _blind(partial(ccf, fade=FogModel(os.environ[FADE_VARIABLE])), 64)
