"""From `--model` and `--weights` to a model that has been trained."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn


def trained_model(
    name: str | None,
    weights: Path | None,
    scale: int | None,
    views: tuple[int, int] | None,
    default: str = "",
    **arguments: Any,
) -> "nn.Module":
    """Create a model with trained weights. With no name, take the weights' own model, or else the `default`."""
    from ..checkpoints import is_checkpoint
    from ..registry.models import create_model, model_in, registered_name, takes_argument

    name = model_in(weights) if name is None and weights is not None else registered_name(name or default)
    if scale is not None:
        arguments["scale"] = scale
    if views is not None and weights is not None and is_checkpoint(weights) and takes_argument(name, "grid"):
        arguments["grid"] = views  # Which a checkpoint need not show.
    return create_model(name, pretrained=True, weights=weights, **arguments)
