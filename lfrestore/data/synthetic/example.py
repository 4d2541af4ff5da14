"""A scene to try things on."""

from ...degradations.underwater_augment import as_whole_frames
from ...lightfield import LightField
from ...utils.random import BatchRandom
from .renderer import SceneSettings, render_scenes


def example_scene(grid: tuple[int, int] = (5, 5), size: tuple[int, int] = (256, 256), *, seed: int = 0) -> LightField:
    """Render an RGB light field, in a photograph's range of colours, with its true disparity.

    Args:
        grid: the views, as (U, V).
        size: each view's (H, W).
        seed: picks the scene.

    Example:
        >>> example_scene((3, 5), (24, 32))
        LightField(3x5 views of 24x32, RGB, with disparity, cpu)
    """
    scenes = render_scenes(1, grid, size, seed=seed, settings=SceneSettings(layers=7, disparity=(2.5, 4)))
    views = as_whole_frames(scenes.views, BatchRandom((seed, 1), 1, scenes.views.device))
    return LightField(views[0], scenes.center_disparity[0].clone())
