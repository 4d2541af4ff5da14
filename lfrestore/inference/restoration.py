"""`restore`: device, precision, colour, orientation and tiles, for every model."""

import warnings
from dataclasses import replace

import torch
from torch import nn

from ..devices import choose_device, choose_precision
from ..files import PathLike
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..origin import spec_of
from ..registry import create_model, is_weights_file, load_model
from ..spec import ModelSpec
from ..suggest import unknown_name
from .job import Job, evaluating_on
from .orientation import REVERSED_AXIS, OrientationWarning, find_orientation
from .tiling import measure_scale


def restore(
    light_field: LightFieldLike,
    model: nn.Module | PathLike,
    *,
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
            weights file.
        views: use only the central (U, V) views.
        device: by default the GPU, if there is one.
        precision: "fp32", "fp16" or "bf16". By default the model's fastest safe one on CUDA, and fp32 elsewhere.
        tile: the most input pixels a side that one call of the model sees, beside its margin on each side. By
            default, the memory budget sets it. Tiles shrink if the GPU runs out of memory.
        orientation: "auto" corrects for a mirrored angular axis when the evidence is clear, with an
            `OrientationWarning`; views come back in the order given. "keep" never does.
        self_ensemble: average over the eight turns and reflections of the input, at eight times the cost.
        seed: for a model that draws noise, so that a result can be repeated.
        backbone: for a weights file that needs one, as in `create_model`.
        clamp: keep the result in [0, 1].
        progress: show a bar once the work has taken two seconds.

    Returns:
        The restored light field, on the input's device. From a disparity model: the input with its `disparity` set.

    >>> restore(LightField(torch.rand(3, 5, 3, 8, 6)), create_model("bicubic", scale=2))
    LightField(3x5 views of 16x12, RGB, cpu)
    """
    if orientation not in ("auto", "keep"):
        raise unknown_name("orientation", orientation, ["auto", "keep"])
    source = as_light_field(light_field).central(views)
    if isinstance(model, nn.Module):
        network = model
    elif is_weights_file(model):
        network = load_model(model, backbone=backbone)
    else:
        network = create_model(model, pretrained=True, backbone=backbone)
    spec = spec_of(network)
    spec.check_grid(source.grid)
    source.check_values()
    device = choose_device(device)
    precision = choose_precision(precision, device, spec.precisions[0])

    corrects = orientation == "auto" and spec.uses_parallax
    seen, axis = _correction(source, spec, device) if corrects else (source, None)
    with evaluating_on(network, device):
        spec = replace(spec, scale=spec.scale or measure_scale(network, spec, source.grid, device))
        output = Job(seen.data, network, spec, device, precision, self_ensemble, axis, progress, seed).output(tile)
    if spec.task == "disparity":
        return LightField(source.data, output)
    return LightField(output.clamp_(0, 1) if clamp else output)


def _correction(source: LightField, spec: ModelSpec, device: torch.device) -> tuple[LightField, int | None]:
    """The views to give the model, and which of their axes to reverse."""
    found = find_orientation(source, device)
    if found not in REVERSED_AXIS:
        return source, None
    axis, (rows, columns) = REVERSED_AXIS[found], source.grid
    if spec.task == "disparity" and source.grid[axis] % 2 == 0:
        # Reversing an even number of views would put another one in the centre.
        if spec.grid is not None:
            raise ValueError('one angular axis is mirrored; use a model for an odd grid, or orientation="keep"')
        source = source.central((rows - 1, columns) if axis == 0 else (rows, columns - 1))
    warnings.warn(
        f"one angular axis is mirrored, so the model gets the views with their {found}; the result keeps your order. "
        'orientation="keep" (--orientation keep) turns this off',
        OrientationWarning,
        stacklevel=3,
    )
    return source, axis
