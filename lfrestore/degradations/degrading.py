"""`degrade`: any degradation, on one light field."""

from dataclasses import replace

from ..geometry.disparity import disparity_or_estimate
from ..geometry.orientation import reorder_by_depth
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..utils.progress import progress_bar
from ..utils.random import BatchRandom
from .base import DegradationLike, as_degradation


def degrade(light_field: LightFieldLike, degradation: DegradationLike, *, seed: int = 0) -> LightField:
    """Apply a degradation, or a list of them in turn, to a light field.

    Args:
        light_field: a `LightField`, or a tensor or array of (U, V, C, H, W) or (U, V, H, W, C).
        degradation: a `Degradation`, a function of (1, U, V, C, H, W) views, or a list of them. One that needs a
            disparity, as `Water` does, gets the light field's own, or else an estimate.
        seed: the same seed gives the same result on the same kind of device.

    Returns:
        A new light field on the same device, with its views in the order given. Its values are not clipped. It keeps
        the disparity if it keeps the size.

    Raises:
        ValueError: the views hold NaN or are not on a scale of 0 to 1, or `degradation` is not one.

    Example:
        >>> import torch
        >>> from lfrestore.degradations import Blur, Downsample, Noise
        >>> degrade(torch.rand(3, 5, 3, 16, 24), [Blur(1.5), Downsample(4), Noise(15)])
        LightField(3x5 views of 4x6, RGB, cpu)
    """
    source, chosen = as_light_field(light_field), as_degradation(degradation)
    source.check_values()
    random = BatchRandom(seed, 1, source.data.device)
    with progress_bar("degrading", 1, unit="scene"):
        if chosen.needs_disparity:
            ordered, order = reorder_by_depth(source)
            views = order.undo(chosen.apply(ordered.data[None], random, disparity_or_estimate(ordered)[None])[0])
        else:
            known = None if source.disparity is None else source.disparity[None]
            views = chosen.apply(source.data[None], random, known)[0]
    if views.shape[:2] == source.grid and views.shape[3:] == source.size:
        return replace(source, data=views.float())
    return LightField(views.float(), bits=source.bits)
