"""`lfrestore disparity`."""

import warnings
from pathlib import Path
from typing import Annotated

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


def disparity(
    source: Input,
    out: Annotated[
        str, Option("--out", "-o", metavar="OUT.pfm", help="The centre view's disparity, in pixels a view.")
    ],
    model: Model = None,
    weights: Weights = None,
    limits: Annotated[
        tuple[float, float] | None,
        Option("--range", metavar="MIN MAX", help="What plane_sweep searches. By default it is found from the views."),
    ] = None,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    orientation: Orientation = "auto",
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Estimate disparity, by default with plane_sweep.

    If the input has a true disparity, the estimate is scored against it.

    Example: lfrestore disparity scenes/cotton -o cotton.pfm --model oacc --views 5x5
    """
    from .. import inference, io, list_models, metrics
    from ..geometry.orientation import consistent_order, reorder_views
    from ..registry.metadata import spec_of
    from ..tasks import get_task

    if Path(out).suffix.lower() != ".pfm":
        raise ValueError(f"a disparity map is written as .pfm, got {out}")
    if not overwrite:
        check_inputs_are_kept([source], [out])
    io.check_destination(out, overwrite=overwrite)
    if limits is not None and (weights is not None or model not in (None, "plane_sweep")):
        raise ValueError("--range is for plane_sweep; a trained model keeps the range that it learnt")
    arguments = {} if limits is None else {"min_disparity": limits[0], "max_disparity": limits[1]}
    network = trained_model(model, weights, None, None, "plane_sweep", **arguments)
    if get_task(spec_of(network).task).outputs_views:
        raise ValueError(f"this model estimates no disparity; use {' or '.join(list_models('disparity'))}")
    light_field = reading.read(source)
    truth = light_field.true_disparity
    if truth is not None and orientation == "auto":  # The truth says which axis is mirrored, and so sets the sign.
        order, orientation = consistent_order(light_field), "keep"
        if order.changes:
            warnings.warn(
                f"{order.description}, so the map is for the corrected order, as the true one is", stacklevel=1
            )
            light_field = reorder_views(light_field, order)
    result = inference.restore(
        light_field, network, device=device, precision=precision, tile=tile, orientation=orientation
    )
    estimate = result.disparity
    assert estimate is not None
    io.save(result, out, overwrite=overwrite)
    print(f"Wrote {out}: disparity from {estimate.min():.2f} to {estimate.max():.2f}")
    if truth is not None and min(truth.shape) > 2 * metrics.HCI_BORDER:
        print(f"BadPix(0.07) {metrics.badpix(estimate, truth):.2f}%  MSE x100 {metrics.mse_x100(estimate, truth):.3f}")
