"""The vivid look: the guide's result, mixed with stretches to the whole range of values."""

from typing import NamedTuple, Self

from torch import Tensor

from ...ops.statistics import frame_mean
from ..levels import levels, shared

_CLIPPED = 0.5
# Chosen on the tuning half of UIEB, on U45 and on the Kodak photographs.
_CONTRAST, _INPUT_SHARE, _TRUSTED_SPAN, _MOST_GREEN = 0.65, 0.8, 0.3, 0.05
_DRY, _WET = 0.5, 0.9


class _Stretch(NamedTuple):
    low: Tensor
    span: Tensor

    def __call__(self, views: Tensor) -> Tensor:
        return ((views - self.low) / self.span).clamp(0, 1)

    @property
    def trust(self) -> Tensor:
        """Fall from 1 with the narrowest channel's span, since a stretch turns little signal into false colour."""
        return (self.span.amin() / _TRUSTED_SPAN).clamp(max=1)


class Vivid(NamedTuple):
    """Stretches the guide's result part of the way, and mixes it with the stretched input.

    The stretched input keeps the water's own blue, which UIEB's references prefer to grey. Its share falls where it
    would bring a green cast back, or where the water has left little of a channel.

    Attributes:
        given: the stretch of the input.
        cleared: that of the guide's result.
        share: the stretched input's part in the mix.
        strength: how far to go from the guide's result to the mix.
    """

    given: _Stretch
    cleared: _Stretch
    share: Tensor
    strength: Tensor

    @classmethod
    def fitted(cls, given: Tensor, cleared: Tensor, wet: Tensor) -> Self:
        """Measure one (1, 1, 3, H, W) view before and after the guide. `wet` is the chance that it is under water."""
        before, after = (_Stretch(*levels(view[0], _CLIPPED)) for view in (given, cleared))
        red, green, blue = frame_mean(before(given[0]))[0]
        share = (_INPUT_SHARE * before.trust).minimum(_MOST_GREEN / (green - (red + blue) / 2).clamp(min=1e-3))
        return cls(before, after, share, shared(((wet - _DRY) / (_WET - _DRY)).clamp(0, 1)))

    def __call__(self, given: Tensor, cleared: Tensor) -> Tensor:
        """Finish (1, N, 3, H, W) views, from what they were before the guide and after it."""
        if not self.strength:
            return cleared
        mixed = cleared.lerp(self.cleared(cleared), _CONTRAST * self.cleared.trust).lerp(self.given(given), self.share)
        return cleared.lerp(mixed, self.strength)
