"""Finding the dark views and flat scenes that would mislead a mean of scores."""

from typing import NamedTuple

import torch
from torch import Tensor

# Shares of a normal view's brightness. PSNR rises by 4.4 dB at the first, and by 12 dB at the second.
_DIM, _BLACK = 0.6, 0.25
# A flat view's standard deviation is below this share of its mean, which is rounding and no more.
_FLAT = 0.003


class Screening(NamedTuple):
    """`counted` is a (U, V) mask of the views to score, or None for all. `remarks` say what was found."""

    counted: Tensor | None
    is_flat: bool
    remarks: list[str]


def screen(target: Tensor, protocol: str, given: tuple[slice, slice] | None = None) -> Screening:
    """Find the views of a (U, V, C, H, W) target that any model gets nearly right. A disparity map has none.

    A published protocol keeps its authors' digits, so it leaves out only views that are black or flat. The `given` rows
    and columns of views are the input's own, and never count.
    """
    found = _screen(target, protocol)
    if given is None:
        return found
    counted = target.new_ones(target.shape[:2], dtype=torch.bool) if found.counted is None else found.counted
    counted[given] = False
    if not counted.any():
        raise ValueError("it has no new view to score; ask for more views with to_views= (--to-views)")
    return found._replace(counted=counted)


def _screen(target: Tensor, protocol: str) -> Screening:
    if target.ndim != 5:
        return Screening(None, False, [])
    spread, mean = (x.mean(2) for x in torch.std_mean(target, (3, 4), correction=0))
    flat = spread <= _FLAT * mean.abs() + 1e-7
    if flat.all():
        return Screening(None, True, [])
    # Not the centre view's: that can be the one camera of a rig that failed.
    normal = mean[~flat].quantile(0.75, interpolation="lower")
    dim, black = ((mean < share * normal) & (normal > 0) for share in (_DIM, _BLACK))
    left_out = flat | (dim if protocol == "full-frame" else black)
    remarks = []
    if left_out.any():
        remarks.append(f"Dark or blank views {_listed(left_out)} are left out of the scores")
    if (kept := dim & ~left_out).any():
        remarks.append(f"Dim views {_listed(kept)} count, as in BasicLFSR, and raise the scores")
    return Screening(~left_out if left_out.any() else None, False, remarks)


def _listed(mask: Tensor) -> str:
    return " ".join(f"({u},{v})" for u, v in mask.nonzero().tolist())
