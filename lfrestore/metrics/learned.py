"""Scores that need another library, and weights that it downloads: LPIPS, BRISQUE and NIMA."""

import importlib
from collections.abc import Callable

import torch
from torch import Tensor

from ..lightfield import LightFieldLike
from ..ops.color import as_rgb
from ..utils.devices import autocast
from ..utils.memory import CPU, is_out_of_memory
from .full_reference import score_views

_MAKERS = {
    "lpips": ("torchmetrics.image", lambda module: module.LearnedPerceptualImagePatchSimilarity("alex", "none", True)),
    "brisque": ("deepinv.loss.metric", lambda module: module.BRISQUE()),
    "nima": ("deepinv.loss.metric", lambda module: module.NIMA()),
}


def learned_metric(name: str) -> Callable[..., Tensor]:
    """Load a metric that has learned weights. Its library downloads them on first use.

    Args:
        name: "lpips" (on AlexNet), "brisque" or "nima".

    Returns:
        A function that gives the mean over views: `metric(restored, reference)` for LPIPS, and `metric(views)` for the
        others.

    Raises:
        FileNotFoundError: if the `perceptual` extra is not installed, or the weights cannot be downloaded.

    Example:
        >>> learned_metric("lpips")(restored, reference)  # doctest: +SKIP
    """
    library, make = _MAKERS[name]
    try:
        network = make(importlib.import_module(library)).eval()
    except ImportError:
        raise FileNotFoundError(f'it needs {library.partition(".")[0]}; pip install "lfrestore[perceptual]"') from None
    except (OSError, RuntimeError) as error:
        raise FileNotFoundError(f"its weights could not be downloaded ({' '.join(str(error).split())[:80]})") from None
    has_float64 = any(tensor.dtype == torch.float64 for tensor in (*network.parameters(), *network.buffers()))

    def score(*batches: Tensor) -> Tensor:
        home = batches[0].device
        device = CPU if has_float64 and home.type == "mps" else home  # MPS has no float64, which BRISQUE needs.
        try:
            with autocast("fp32", device):
                scores = network.to(device)(*(as_rgb(x).clamp(0, 1).to(device, torch.float32) for x in batches))
            return scores.flatten().float().to(home)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise ValueError(f"{name} cannot score views of {tuple(batches[0].shape[-2:])}: {error}") from None

    @torch.no_grad()
    def metric(*views: LightFieldLike) -> Tensor:
        return score_views(views, False, "mean", score)

    return metric
