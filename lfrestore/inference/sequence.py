"""One set of colour statistics for all the frames of a sequence, so that they do not flicker."""

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..geometry.orientation import OrientationWarning
from ..lightfield import LightFieldLike
from ..ops.statistics import own_mean, supplying_frame_means
from ..registry.metadata import name_of, spec_of, unwrapped
from ..utils.paths import PathLike
from .restoration import load_network, restore


def for_sequence(model: nn.Module | PathLike, frames: Iterable[LightFieldLike], **options: Any) -> nn.Module:
    """Return a model that judges the water from all the `frames` together, and so treats each of them alike.

    Args:
        model: an underwater model, as in `restore`. Any model with a `frame_statistics` method will do.
        frames: light fields or photographs of one place, or a sample of them. They are read once, one at a time.
        **options: `restore`'s `views`, `device` and `orientation`.

    Returns:
        A module to pass to `restore` with each frame.

    Raises:
        ValueError: there are no frames, or the model takes no statistics of a whole frame.

    Example:
        >>> frames = torch.rand(4, 1, 1, 3, 8, 6)
        >>> steady = for_sequence("stretch", frames)
        >>> [restore(frame, steady) for frame in frames][0]
        LightField(1x1 views of 8x6, RGB, cpu)
    """
    network = load_network(model, None, None)
    if not hasattr(unwrapped(network), "frame_statistics") or spec_of(network).scale != 1:
        raise ValueError(
            f"{name_of(network)} takes no colour statistics that a sequence could share; restore each frame with it as "
            "it is, without for_sequence (--sequence)"
        )
    recorder = _Recorder(network)
    options["progress"] = False
    with warnings.catch_warnings(action="ignore", category=OrientationWarning):  # Restoring the frame will warn.
        for frame in frames:
            restore(frame, recorder, **options)
    if not recorder.frames:
        raise ValueError("expected one frame or more to take the sequence's statistics from, got none")
    return _WithStatistics(network, [torch.stack(each).mean(0) for each in zip(*recorder.frames, strict=True)])


class _Recorder(nn.Module):
    """Notes what `frame_mean` gives a model on each frame, as `restore` presents it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.spec = model, replace(spec_of(model), tiled=False, patch=None)
        self.frames: list[list[Tensor]] = []

    def forward(self, x: Tensor) -> Tensor:
        means = []

        def record(values: Tensor) -> Tensor:
            means.append(own_mean(values))
            return means[-1]

        with supplying_frame_means(record):
            unwrapped(self.model).frame_statistics(x)  # type: ignore[operator]
        self.frames.append([mean.cpu() for mean in means])
        return x


class _WithStatistics(nn.Module):
    """Answers a model's `frame_mean` calls with the given `means`, in turn."""

    def __init__(self, model: nn.Module, means: list[Tensor]) -> None:
        super().__init__()
        self.model, self.spec, self.means = model, spec_of(model), means

    def frame_statistics(self, x: Tensor) -> None:
        """Take none, so that `restore` spends no time on them."""

    def forward(self, x: Tensor) -> Tensor:
        means = itertools.cycle(self.means)
        with supplying_frame_means(lambda values: next(means).to(values.device).expand(values.shape[:-2]).clone()):
            return self.model(x)
