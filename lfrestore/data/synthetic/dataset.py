"""Training samples from scenes that are rendered as they are needed."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor

from ...degradations import DegradationLike
from ...tasks import Batch, Clean, Task
from ...tasks.base import Color, Grid
from ...utils.axes import checked_grid
from ...utils.paths import PathLike
from ...utils.random import BatchRandom
from ..samples import BatchDataset, SampleSpec
from .renderer import Scenes, SceneSettings, render
from .textures import texture_bank


class SyntheticDataset(BatchDataset):
    """Render a new scene for each sample, so that training needs no data set.

    A sample is an input of (U, V, C, patch, patch) and its target, as in `PatchDataset`.

    Args:
        patch: the side of the input, in pixels.
        degradation: as in `PatchDataset`.
        task: as in `PatchDataset`.
        scale: as in `PatchDataset`.
        color: as in `PatchDataset`.
        views: the input's (U, V).
        scenes: what the scenes hold.
        textures: a `texture_bank`, or the number of textures to draw.
        photos: a folder of photographs to cut textures from, where `textures` is a number.
        reverse_views: as in `PatchDataset`.
        length: the samples in an epoch.
        seed: as in `PatchDataset`.

    Raises:
        ValueError: a setting is wrong, or the task needs stored pairs and no `degradation` is given.

    Example:
        >>> views, disparity = SyntheticDataset(patch=16, task="disparity", views=(3, 5), textures=2)[0]
        >>> views.shape, disparity.shape
        (torch.Size([3, 5, 1, 16, 16]), torch.Size([16, 16]))
    """

    def __init__(
        self,
        *,
        patch: int = 32,
        degradation: DegradationLike | Literal["camera"] | None = None,
        task: str | Task = "super_resolution",
        scale: int | None = None,
        color: Color | None = None,
        views: Grid = (5, 5),
        scenes: SceneSettings | None = None,
        textures: Tensor | int = 40,
        photos: PathLike | None = None,
        reverse_views: bool = True,
        length: int = 10_000,
        seed: int | None = None,
    ) -> None:
        super().__init__(length, seed)
        self.spec = SampleSpec.checked(task, scale, patch, color, degradation, reverse_views)
        self.spec.make_batch  # noqa: B018  Refused now, and not in a worker.
        self.views, self.scenes = checked_grid(views), scenes or SceneSettings()
        self.description = f"rendered scenes with drawn textures{' and photographs' if photos else ''}"
        bank = textures if isinstance(textures, Tensor) else texture_bank(textures, photos, seed or 0)
        self._textures = bank.mean(1, keepdim=True) if self.spec.starts_as_luma else bank
        self._on_device = {bank.device: self._textures}

    def fetch(self, random: BatchRandom, grid: Grid, choice: float = 0.0) -> Callable[[], Batch]:
        """Return a function that renders and degrades one scene for each row of `random`, on its device."""
        return lambda: self.degrade(self.render(random, grid), random, grid)

    def render(self, random: BatchRandom, grid: Grid) -> Scenes:
        """Render the clean scenes for inputs of this `grid`."""
        spec, device = self.spec, random.device
        if device not in self._on_device:
            self._on_device[device] = self._textures.to(device)
        size = (spec.patch * spec.scale,) * 2
        return render(
            random, spec.task.output_grid(grid), size, self._on_device[device], self.scenes, spec.starts_as_luma
        )

    def degrade(self, scenes: Scenes, random: BatchRandom, grid: Grid) -> Batch:
        """Make a batch of inputs of this `grid` and their targets from clean `scenes`."""
        rows, columns = scenes.views.shape[1:3]
        clean = Clean(scenes.views, scenes.center_disparity, self.spec.scale, random, True, scenes.disparity)
        # Reversed, an even grid has another centre view.
        return self.spec.for_input(grid).batch(clean, opposite=scenes.disparity[:, (rows - 1) // 2, (columns - 1) // 2])
