"""Choosing the metrics of a table, and saying which variants they are."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from ..metrics import psnr, ssim
from ..tasks import Metric, Task
from ..utils.suggest import unknown_name

Metrics: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]


def choose_metrics(task: Task, has_targets: bool, asked: Metrics | None) -> tuple[dict[str, Metric], list[str]]:
    """Return the metrics that were `asked` for, or else all the task's, and a note on each that is not available."""
    builders: dict[str, Callable[[], Metric]] = {}
    if has_targets:
        builders |= {name: partial(lambda metric: metric, metric) for name, metric in task.metrics.items()}
    builders |= task.optional_metrics(has_targets)
    metrics, notes = {}, []
    for label, metric in _labelled(asked or list(builders)).items():
        if callable(metric):
            metrics[label] = metric
            continue
        if not isinstance(metric, str) or metric not in builders:
            kind = "metric" if has_targets else "metric without reference= (--reference):"
            raise unknown_name(kind, str(metric), builders)
        try:
            metrics[label] = builders[metric]()
        except FileNotFoundError as error:
            notes.append(f"{label.upper()} is left out: {error}")
    if not metrics:
        raise ValueError("; ".join(notes))
    return metrics, notes


def _labelled(asked: Metrics) -> Mapping[str, str | Metric]:
    if isinstance(asked, Mapping):
        return asked
    labelled: dict[str, str | Metric] = {}
    for metric in [asked] if isinstance(asked, str) or callable(asked) else asked:
        function = getattr(metric, "func", metric)
        label = metric if isinstance(metric, str) else getattr(function, "__name__", type(function).__name__)
        if labelled.setdefault(label, metric) != metric:
            raise ValueError(f'two metrics are named {label}; name them in a dict, as in metrics={{"mine": metric}}')
    return labelled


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
