"""`lfrestore disparity`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .choosing import trained_model
from .options import (
    Device,
    Input,
    Model,
    Orientation,
    Overwrite,
    Precision,
    Reading,
    Tile,
    Weights,
)
from .outputs import check_inputs_are_kept

if TYPE_CHECKING:
    from ..lightfield import LightField

_OUT_HELP = "The centre view's disparity, in pixels a view: .pfm or .npy, or .png in colour. Repeat -o for several."

Limits = tuple[float, float] | None


def disparity(
    source: Input,
    out: Annotated[list[str], Option("--out", "-o", metavar="OUT", help=_OUT_HELP)],
    model: Model = None,
    weights: Weights = None,
    search_range: Annotated[
        Limits,
        Option("--range", metavar="MIN MAX", help="The disparities to search. By default, found from the views."),
    ] = None,
    confidence: Annotated[
        str | None, Option(metavar="FILE", help="Write the confidence too, from 0 to 1: .pfm, .npy, or .png in grey.")
    ] = None,
    fill: Annotated[bool, Option(help="Fill regions without texture from their surroundings.")] = True,
    colormap: Annotated[
        str | None,
        Option(metavar="NAME", help="For a .png: one of Matplotlib's, as turbo or gray. By default viridis."),
    ] = None,
    color_limits: Annotated[
        Limits, Option(metavar="MIN MAX", help="For a .png: the colours' ends. By default, percentiles 1 and 99.")
    ] = None,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    orientation: Orientation = "auto",
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Estimate disparity, by default with sweepnet.

    If the input has a true disparity, the estimate is scored against it.

    Example: lfrestore disparity scenes/cotton -o cotton.pfm -o cotton.png --confidence sure.png
    """
    from .. import metrics
    from ..inference.estimation import DEFAULT_ESTIMATOR, check_estimator, estimate_disparity, gives_confidence
    from ..viz import maps

    _check_outputs(source, out if confidence is None else [*out, confidence], overwrite)
    if any(map(maps.is_picture, out)):
        maps.check_colors(colormap or maps.DEFAULT_COLORMAP, color_limits)
    elif colormap is not None or color_limits is not None:
        raise ValueError(f"--colormap and --color-limits are for a picture, got {', '.join(out)}; add -o NAME.png")
    colormap = colormap or maps.DEFAULT_COLORMAP
    network = check_estimator(trained_model(model, weights, None, None, DEFAULT_ESTIMATOR), search_range)
    if confidence is not None and not gives_confidence(network):
        raise ValueError(f"this model gives no confidence; leave --confidence out, or use {DEFAULT_ESTIMATOR}")

    light_field = reading.read(source)
    truth = light_field.true_disparity
    if truth is not None and orientation == "auto":
        light_field, orientation = _in_the_truths_order(light_field), "keep"
    found = estimate_disparity(
        light_field,
        network,
        search_range=search_range,
        fill=fill,
        device=device,
        precision=precision,
        tile=tile,
        orientation=orientation,
    )
    estimate = found.disparity
    low, high = color_limits or maps.default_limits(estimate)
    for path in out:
        maps.save_map(found.light_field, path, colormap=colormap, limits=(low, high), overwrite=overwrite)
        colors = f", in {colormap} from {low:.2f} to {high:.2f}" if maps.is_picture(path) else ""
        print(f"Wrote {path}: disparity from {estimate.min():.2f} to {estimate.max():.2f}{colors}")
    if confidence is not None and found.confidence is not None:
        maps.save_map(found.confidence, confidence, colormap="gray", limits=(0, 1), overwrite=overwrite)
        print(
            f"Wrote {confidence}: confidence, above a half at {(found.confidence > 0.5).float().mean():.0%} of pixels"
        )
    if truth is not None and min(truth.shape) > 2 * metrics.HCI_BORDER:
        print(f"BadPix(0.07) {metrics.badpix(estimate, truth):.2f}%  MSE x100 {metrics.mse_x100(estimate, truth):.3f}")


def _check_outputs(source: Path, outputs: list[str], overwrite: bool) -> None:
    from ..viz.maps import check_map_destination

    if not overwrite:
        check_inputs_are_kept([source], outputs)
    paths = [str(check_map_destination(path, overwrite).resolve()).casefold() for path in outputs]
    if len(set(paths)) < len(paths):
        raise ValueError(f"expected another file for each output, got {', '.join(outputs)}")


def _in_the_truths_order(light_field: "LightField") -> "LightField":
    """Correct the order of views by the true disparity, which says which axis is mirrored and so sets the sign."""
    from ..geometry.orientation import consistent_order, reorder_views

    order = consistent_order(light_field)
    if order.changes:
        warnings.warn(f"{order.description}, so the map is for the corrected order, as the true one is", stacklevel=1)
    return reorder_views(light_field, order) if order.changes else light_field
