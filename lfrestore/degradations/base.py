"""The `Degradation` interface, and the two ways to make one from others: a list, and a plain function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.tensors import check_light_field
from ..utils.generators import PrivateGenerators
from ..utils.random import BatchRandom

Amount: TypeAlias = float | tuple[float, float]

_PROBE = (3, 3, 3, 120, 120)  # Every scale from 1 to 6 divides its side, as does 8.


class Degradation(ABC):
    """Make light fields worse in a repeatable way. Subclass it, and write `apply`.

    Attributes:
        scale: the input's size over the output's.
        needs_disparity: `apply` gets a disparity map, and views in the order that makes it rise towards the camera.

    Example:
        >>> class Dim(Degradation):
        ...     def apply(self, views, random, disparity):
        ...         return views * random.uniform(0.2, 0.5, 1, 1, 1, 1, 1)
        >>> Dim()(torch.rand(2, 3, 5, 3, 8, 6), seed=1).shape
        torch.Size([2, 3, 5, 3, 8, 6])
    """

    scale: int = 1
    needs_disparity: bool = False

    @property
    def note(self) -> str:
        """Say what a reader of scores under this degradation should know. `evaluate` prints it under its table."""
        return ""

    @abstractmethod
    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Degrade a batch, without changing it in place.

        Args:
            views: (B, U, V, C, H, W), RGB or grey, in [0, 1], on any device.
            random: the source of every random number. Each draw has one row for each scene.
            disparity: (B, H, W) on the centre view, or None where it is not known.

        Returns:
            (B, U, V, C, H / scale, W / scale).
        """

    def __call__(self, views: Tensor, seed: int = 0, disparity: Tensor | None = None) -> Tensor:
        """Degrade (B, U, V, C, H, W) `views` with the random numbers of `seed`."""
        check_light_field(views, type(self).__name__)
        return self.apply(views, BatchRandom(seed, len(views), views.device), disparity)

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(settings)})"


OneDegradation: TypeAlias = Degradation | Callable[[Tensor], Tensor]
DegradationLike: TypeAlias = OneDegradation | Sequence[OneDegradation]


def as_degradation(value: DegradationLike) -> Degradation:
    """Turn a list of degradations, or a function of (B, U, V, C, H, W) views, into one `Degradation`.

    Raises:
        ValueError: it is none of these, such as a class that was not called.
    """
    if isinstance(value, Degradation):
        return value
    if isinstance(value, list | tuple):
        return Compose(*value)
    if isinstance(value, type) or not callable(value):
        raise ValueError(
            f"expected a degradation such as Noise(15), a function of views, or a list of them; got {value!r}"
        )
    return Function(value)


class Compose(Degradation):
    """Apply several degradations in turn. Wherever a degradation is taken, a list of them means this.

    Example:
        >>> from lfrestore.degradations import Downsample, Noise
        >>> Compose(Downsample(2), Noise(15))(torch.rand(1, 3, 5, 3, 8, 6)).shape
        torch.Size([1, 3, 5, 3, 4, 3])
    """

    def __init__(self, *steps: DegradationLike) -> None:
        self.steps: list[Degradation] = [step for each in steps for step in steps_of(as_degradation(each))]
        self.scale = math.prod(step.scale for step in self.steps)
        self.needs_disparity = any(step.needs_disparity for step in self.steps)

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Apply each step. After one that downsamples, the next gets a disparity in its own pixels."""
        for step in self.steps:
            views = step.apply(views, random, disparity)
            if disparity is not None and disparity.shape[-2:] != views.shape[-2:]:
                disparity = F.interpolate(disparity[None], views.shape[-2:], mode="nearest-exact")[0] / step.scale
        return views

    def __repr__(self) -> str:
        return repr(self.steps)


def steps_of(degradation: Degradation) -> list[Degradation]:
    """List the single degradations that make up `degradation`."""
    return degradation.steps if isinstance(degradation, Compose) else [degradation]


@dataclass(frozen=True, repr=False)
class Function(Degradation):
    """Call a function on each scene, as a batch of one, with PyTorch's random draws seeded for that scene."""

    function: Callable[[Tensor], Tensor]

    @cached_property
    def scale(self) -> int:  # type: ignore[override]
        """Measure how many times smaller the function makes the views."""
        return max(1, round(_PROBE[-1] / self(torch.full((1, *_PROBE), 0.5)).shape[-1]))

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Call the function on a copy of each scene."""
        results = []
        for scene, seed in zip(views.split(1), random.integers(2**62), strict=True):
            with PrivateGenerators(seed):
                results.append(self.function(scene.clone()))
            check_light_field(results[-1], f"as the result of the degradation {self}, lfrestore")
        return torch.cat(results)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


def check_amount(amount: Amount, name: str) -> None:
    """Refuse anything but a finite number of zero or more, or a rising pair of them."""
    ends = tuple(amount) if isinstance(amount, tuple | list) else (amount, amount)
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not 0 <= ends[0] <= ends[1] < math.inf:
        raise ValueError(f"{name} must be a finite number of 0 or more, or a range (low, high); got {amount!r}")


def draw_amount(amount: Amount, random: BatchRandom) -> Tensor:
    """Give each scene the `amount`, or a uniform draw from its range, as (B, 1, 1, 1, 1, 1)."""
    if isinstance(amount, tuple | list):
        return random.uniform(*amount, 1, 1, 1, 1, 1)
    return torch.full((random.count, 1, 1, 1, 1, 1), float(amount), device=random.device)
