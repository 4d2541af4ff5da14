"""Blacking out views, so that batches of one shape teach a model smaller grids and grids with dark corners."""

import torch

from ..tasks import Batch
from ..utils.random import BatchRandom

_CORNER_SHARE = 0.2


def drop_views(batch: Batch, random: BatchRandom, share: float) -> Batch:
    """Set to zero, in a `share` of the scenes, the views outside a smaller central grid or outside a circle."""
    grid = batch[0].shape[1:3]
    if any(x.ndim == 6 and x.shape[1:3] != grid for x in batch):
        raise ValueError("missing_views needs inputs and targets on one grid; set missing_views=0")
    rows, columns = (torch.arange(count, device=random.device) - count // 2 for count in grid)
    # Half of the smaller grids are square.
    fractions = random.uniform(0, 1, 2, 1)
    fractions = torch.where(random.chance(0.5, 1, 1), fractions[:, :1], fractions)
    inside = []
    for steps, fraction in zip((rows, columns), fractions.unbind(1), strict=True):
        count = (fraction * len(steps)).long() + 1
        inside.append((steps >= -(count // 2)) & (steps < count - count // 2))
    in_grid = inside[0][:, :, None] & inside[1][:, None]
    # The circle may lie off centre, as it does for a window at the edge of a larger grid.
    down, across = random.uniform(-0.5, 0.5, 2, 1, 1).unbind(1)
    distance = torch.hypot(rows[:, None] / grid[0] - down, columns / grid[1] - across)
    in_circle = distance < torch.hypot(down, across) + random.uniform(0.05, 0.5, 1, 1)
    kept = torch.where(random.chance(_CORNER_SHARE, 1, 1), in_circle, in_grid) | ~random.chance(share, 1, 1)
    return tuple(x * kept[..., None, None, None] if x.ndim == 6 else x for x in batch)
