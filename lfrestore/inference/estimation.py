"""`estimate_disparity`: a light field's disparity map, with a confidence."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..geometry.orientation import OrientationWarning, both_axes_reversed
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..models.plane_sweep import PlaneSweep
from ..models.sweepnet.network import SweepNet, check_limits
from ..registry.listing import list_models
from ..registry.metadata import spec_of, unwrapped
from ..tasks import get_task
from ..utils.paths import PathLike
from .disparity import run_disparity_model, run_sweepnet
from .restoration import load_network, prepared_runner, with_estimate

DEFAULT_ESTIMATOR = "sweepnet"


@dataclass(frozen=True)
class DisparityEstimate:
    """Hold what `estimate_disparity` found.

    Attributes:
        disparity: (H, W) on the centre view, in pixels per view step.
        confidence: (H, W), the estimated probability that the match at a pixel is right. Filled pixels keep their low
            value. None for a model that gives no confidence.
        light_field: the views with that disparity, in their corrected order, which the map fits.
    """

    disparity: Tensor
    confidence: Tensor | None
    light_field: LightField


def estimate_disparity(
    light_field: LightFieldLike,
    model: nn.Module | PathLike | None = None,
    *,
    search_range: tuple[float, float] | None = None,
    fill: bool = True,
    views: tuple[int, int] | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    orientation: str = "auto",
    progress: bool = True,
) -> DisparityEstimate:
    """Estimate the disparity of a light field's centre view, on any grid of two views or more.

    Args:
        light_field: as in `restore`.
        model: a disparity model, given as in `restore`. By default `sweepnet`.
        search_range: the lowest and highest disparity, in pixels per view step, for `sweepnet` or `plane_sweep`. The
            map stays within them. By default the range is found from the views.
        fill: fill regions without texture from their surroundings. It needs a confidence, so `sweepnet` alone does it.
        views: use only the central (U, V) views.
        device: as in `restore`.
        precision: as in `restore`.
        tile: as in `restore`.
        orientation: as in `restore`.
        progress: as in `restore`.

    Returns:
        The map and its confidence, on the input's device.

    Raises:
        ValueError: there is one view, the range is empty, or the model estimates no disparity or takes no range.
        MemoryError: the smallest tile does not fit in memory.

    Example:
        >>> found = estimate_disparity(torch.rand(2, 3, 3, 16, 24), search_range=(-1, 1), orientation="keep")
        >>> found.disparity.shape, found.confidence.shape
        (torch.Size([16, 24]), torch.Size([16, 24]))
    """
    network = check_estimator(load_network(DEFAULT_ESTIMATOR if model is None else model, None, None), search_range)
    own = unwrapped(network)
    if search_range is not None and isinstance(own, PlaneSweep):
        network = PlaneSweep(*search_range, own.step, own.radius, own.reach)
    source = as_light_field(light_field).central(views)
    with prepared_runner(
        source, network, device=device, precision=precision, orientation=orientation, progress=progress
    ) as runner:
        if gives_confidence(network):
            disparity, confidence = run_sweepnet(runner, tile, search_range, fill)
        else:
            disparity, confidence = run_disparity_model(runner, tile), None
    ordered = with_estimate(source, runner, disparity)
    if orientation == "auto" and both_axes_reversed(ordered):
        # Reversing them would give a frame another sign than its crops, which show too few occlusions to tell.
        warnings.warn(
            "both angular axes of these views are reversed, so nearer things have the lower disparities. The map fits "
            "the views as they are; negate it for the usual sign, or draw it with a reversed colormap, as viridis_r",
            OrientationWarning,
            stacklevel=2,
        )
    return DisparityEstimate(disparity, confidence, ordered)


def gives_confidence(network: nn.Module) -> bool:
    """Tell whether `estimate_disparity` gets a confidence from this model."""
    return isinstance(unwrapped(network), SweepNet)


def check_estimator(network: nn.Module, search_range: tuple[float, float] | None) -> nn.Module:
    """Return the model, or raise `ValueError` if it estimates no disparity or cannot search this range."""
    if get_task(spec_of(network).task).outputs_views:
        raise ValueError(f"this model estimates no disparity; use one of {', '.join(list_models('disparity'))}")
    if search_range is not None:
        check_limits(search_range)
        if not isinstance(unwrapped(network), SweepNet | PlaneSweep):
            raise ValueError(
                "search_range= (--range) is for sweepnet and plane_sweep; this model keeps the range that it learnt"
            )
    return network
