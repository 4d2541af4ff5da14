"""`restore`: device, precision, colour, orientation and tiles, for every model."""

import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ..geometry.exposure import exposure_gain
from ..geometry.orientation import OrientationWarning, find_order
from ..geometry.view_order import ViewOrder
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..registry.metadata import spec_of
from ..registry.models import create_model, is_weights_file, model_in
from ..registry.precision import precision_for
from ..tasks import Task, get_task
from ..utils.devices import choose_device
from ..utils.generators import PrivateGenerators
from ..utils.memory import memory_errors
from ..utils.paths import PathLike
from ..utils.suggest import unknown_name
from .disparity import estimate_disparity
from .tiled_runner import TiledRunner, eval_mode
from .tiling import measure_scale

DEFAULT_MODEL = "epifold_real"


def restore(
    light_field: LightFieldLike,
    model: nn.Module | PathLike | None = None,
    *,
    scale: int | None = None,
    views: tuple[int, int] | None = None,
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
        ValueError: the views hold NaN or are not on a scale of 0 to 1, or the model does not take their grid.
        MemoryError: the output, or the smallest tile, does not fit in memory.
        FloatingPointError: the model gave NaN or infinite values.

    Example:
        >>> restore(LightField(torch.rand(3, 5, 3, 8, 6)), create_model("bicubic", scale=2))
        LightField(3x5 views of 16x12, RGB, cpu)
    """
    if orientation not in ("auto", "keep"):
        raise unknown_name("orientation", orientation, ["auto", "keep"])
    source = as_light_field(light_field).central(views)
    network = _network(DEFAULT_MODEL if model is None else model, backbone, scale)
    spec = spec_of(network)
    task = get_task(spec.task)
    source.check_values()
    device = choose_device(device)
    precision = precision_for(network, precision, device)
    corrects = orientation == "auto" and spec.uses_parallax
    order = find_order(source, stable_sign=not task.outputs_views) if corrects else ViewOrder()
    spec.check_grid(grid := order.grid(source.grid))
    if order.changes:
        _warn_of_order(order, task)

    advice = "take fewer views with views=(U, V) (--views UxV), or crop the frame"
    with memory_errors(f"ran out of memory while restoring on {device}; {advice}"), eval_mode(network, device):
        spec = replace(spec, scale=spec.scale or measure_scale(network, spec, grid, device))
        if scale not in (None, spec.scale):
            raise ValueError(f"this model has scale {spec.scale}, got scale={scale}; build it with that scale")
        runner = TiledRunner(source.data, network, spec, device, precision, self_ensemble, order, progress, seed)
        if not task.outputs_views:
            disparity = estimate_disparity(runner, tile)
            return replace(source, data=order.apply(source.data), disparity=disparity, disparity_estimated=True)
        if task.brightens:
            runner = replace(runner, gain=exposure_gain(source.data))
        return LightField(replace(runner, clamp=clamp).output(tile), bits=source.bits)


def _network(model: nn.Module | PathLike, backbone: PathLike | None, scale: int | None) -> nn.Module:
    if isinstance(model, nn.Module):
        return model
    name, weights = (model_in(model), model) if is_weights_file(model) else (model, None)
    arguments: dict[str, Any] = {} if scale is None else {"scale": scale}
    with PrivateGenerators(0):  # Layers draw their first weights before the stored ones replace them.
        return create_model(name, pretrained=True, weights=weights, backbone=backbone, **arguments)


def _warn_of_order(order: ViewOrder, task: Task) -> None:
    result = "the result keeps yours" if task.outputs_views else "the map is for that order, as are the views"
    warnings.warn(
        f"{order.description}, so the model gets the views in their corrected order; {result}. "
        'orientation="keep" (--orientation keep) turns this off',
        OrientationWarning,
        stacklevel=3,
    )
