"""`restore`: device, precision, colour, orientation and tiles, for every model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..geometry.exposure import exposure_gain
from ..geometry.orientation import OrientationWarning
from ..geometry.view_order import ViewOrder
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..registry.metadata import spec_of
from ..registry.models import create_model, is_weights_file, model_in
from ..registry.precision import precision_for
from ..tasks import Task
from ..utils.devices import choose_device
from ..utils.generators import PrivateGenerators
from ..utils.memory import memory_errors
from ..utils.paths import PathLike
from ..utils.suggest import unknown_name
from .disparity import run_disparity_model
from .runner import order_for, spec_in_order
from .tiled_runner import TiledRunner, eval_mode
from .tiling import measure_scale

DEFAULT_MODEL = "epifold_real"


def restore(
    light_field: LightFieldLike,
    model: nn.Module | PathLike | None = None,
    *,
    scale: int | None = None,
    views: tuple[int, int] | None = None,
    to_views: tuple[int, int] | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    orientation: str = "auto",
    self_ensemble: bool = False,
    seed: int = 0,
    backbone: PathLike | None = None,
    clamp: bool = True,
    progress: bool = True,
) -> LightField:
    """Run a model on a light field of any grid and size, grey or RGB, in bounded working memory.

    Args:
        light_field: a `LightField`, or a tensor or array of (U, V, C, H, W) or (U, V, H, W, C).
        model: a module, which is left on the device and in the mode that it came in; a name with shipped weights; or a
            weights file. By default `epifold_real`, which removes a capture's noise and blur as it enlarges.
        scale: the enlargement, by default the weights' own, or 4. With the default model, 1 denoises alone.
        views: use only the central (U, V) views.
        to_views: make new views, up to this (U, V), which must hold the given ones evenly spaced from corner to
            corner. Those come back unchanged. The default model is then `epifold_views`.
        device: by default the GPU, if there is one.
        precision: "fp32", "fp16" or "bf16". By default the fastest that is known to cost the model no quality.
        tile: the most input pixels a side that one call of the model sees, beside its margin on each side. By
            default, the memory budget sets it. Tiles shrink if the GPU runs out of memory.
        orientation: "auto" corrects a mirrored, transposed or back-and-forth order of the views when the evidence is
            clear, with an `OrientationWarning`. "keep" never does.
        self_ensemble: average over the eight rotations and reflections of the input, at eight times the cost.
        seed: for a model that draws noise, so that a result can be repeated.
        backbone: for a weights file that needs one, as in `create_model`.
        clamp: keep the result in [0, 1].
        progress: show a bar once the work has taken two seconds.

    Returns:
        The restored light field, on the input's device, with its order of views and its `bits`. From a disparity
        model: the input with its `disparity` set, and its views in the corrected order, which that map fits.

    Raises:
        ValueError: the views hold NaN or are not on a scale of 0 to 1, or the model does not take their grid
            or cannot make `to_views`.
        MemoryError: the output, or the smallest tile, does not fit in memory.
        FloatingPointError: the model gave NaN or infinite values.

    Example:
        >>> restore(LightField(torch.rand(3, 5, 3, 8, 6)), create_model("bicubic", scale=2))
        LightField(3x5 views of 16x12, RGB, cpu)
    """
    source = as_light_field(light_field).central(views)
    network = load_network(default_model(to_views) if model is None else model, backbone, scale)
    settings: dict[str, Any] = {"device": device, "precision": precision, "orientation": orientation, "seed": seed}
    settings |= {"progress": progress, "scale": scale, "to_views": to_views, "self_ensemble": self_ensemble}
    with prepared_runner(source, network, **settings) as runner:
        if not runner.task.outputs_views:
            return with_estimate(source, runner, run_disparity_model(runner, tile))
        gain = exposure_gain(source.data) if runner.task.brightens else 1.0
        return LightField(replace(runner, gain=gain, clamp=clamp).output(tile), bits=source.bits)


def with_estimate(source: LightField, runner: TiledRunner, disparity: Tensor) -> LightField:
    """Return `source` with an estimated `disparity`, and its views in the runner's order, which that map fits."""
    ordered = (runner.order or ViewOrder()).apply(source.data)
    return replace(source, data=ordered, disparity=disparity, disparity_estimated=True)


@contextmanager
def prepared_runner(
    source: LightField,
    network: nn.Module,
    *,
    device: torch.device | str | None = None,
    precision: str | None = None,
    orientation: str = "auto",
    progress: bool = True,
    scale: int | None = None,
    to_views: tuple[int, int] | None = None,
    self_ensemble: bool = False,
    seed: int = 0,
) -> Iterator[TiledRunner]:
    """Check the input, choose the device, precision and order of views, and yield a runner in eval mode."""
    if orientation not in ("auto", "keep"):
        raise unknown_name("orientation", orientation, ["auto", "keep"])
    spec = spec_of(network).with_to_views(to_views)
    task, views = spec.get_task(), source.data
    keeps_views = task.given_views(source.grid) is not None
    source.check_values()
    device = choose_device(device)
    precision = precision_for(network, precision, device)
    corrects = orientation == "auto" and spec.uses_parallax
    order = order_for(task, source, stable_sign=not task.outputs_views) if corrects else ViewOrder()
    spec.check_grid(grid := order.grid(source.grid))
    if order.changes:
        _warn_of_order(order, task, keeps_views)
    if keeps_views and order.swept_axis is not None:  # New rows between rows that run opposite ways have no direction.
        views, order = ViewOrder(order.swept_axis).apply(views), replace(order, swept_axis=None)

    advice = "take fewer views with views=(U, V) (--views UxV), or crop the frame"
    with memory_errors(f"ran out of memory while restoring on {device}; {advice}"), eval_mode(network, device):
        spec = replace(spec, scale=spec.scale or measure_scale(network, spec, grid, device))
        if scale not in (None, spec.scale):
            raise ValueError(f"this model has scale {spec.scale}, got scale={scale}; build it with that scale")
        spec = spec_in_order(spec, order)
        yield TiledRunner(views, network, spec, device, precision, self_ensemble, order, progress, seed)


def default_model(to_views: tuple[int, int] | None) -> str:
    """Name the model that `restore` runs where the caller names none."""
    return DEFAULT_MODEL if to_views is None else "epifold_views"


def load_network(model: nn.Module | PathLike, backbone: PathLike | None, scale: int | None) -> nn.Module:
    """Return a module as it is, or build the model of a name or a weights file with its weights."""
    if isinstance(model, nn.Module):
        return model
    name, weights = (model_in(model), model) if is_weights_file(model) else (model, None)
    arguments: dict[str, Any] = {} if scale is None else {"scale": scale}
    with PrivateGenerators(0):  # Layers draw their first weights before the stored ones replace them.
        return create_model(name, pretrained=True, weights=weights, backbone=backbone, **arguments)


def _warn_of_order(order: ViewOrder, task: Task, keeps_views: bool) -> None:
    result = "the result keeps yours" if task.outputs_views else "the map is for that order, as are the views"
    if keeps_views and order.swept_axis is not None:
        result = "in the result, all run the same way"
    warnings.warn(
        f"{order.description}, so the model gets the views in their corrected order; {result}. "
        'orientation="keep" (--orientation keep) turns this off',
        OrientationWarning,
        stacklevel=5,
    )
