"""Scoring a model while it trains. Each process takes its share of the scenes."""

import warnings
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.catalog import is_in_test_split
from ..data.tasks import Score, get_task
from ..data.water import Water
from ..devices import computing_in
from ..evaluation.protocol import Contender
from ..evaluation.scoring import SceneSet, describe_run, score_scenes
from ..inference.job import evaluating_on
from ..metrics import psnr
from ..spec import ModelSpec
from ..viz import error_map, side_by_side
from .feed import Feed
from .processes import Processes
from .recipe import Recipe

_PATCHES = 16
_PICTURE_SIDE = 256


class Verdict(NamedTuple):
    """`merit` rises with the first of the `scores`, or falls with it if lower is better."""

    scores: dict[str, float]
    merit: float
    picture: Tensor | None


class Validation:
    """On whole frames of the recipe's `validation` scenes, or else on fixed patches drawn like the training data."""

    def __init__(
        self,
        model: nn.Module,
        spec: ModelSpec,
        recipe: Recipe,
        feed: Feed,
        processes: Processes,
        loss: Score | None,
        resumed: bool,
    ) -> None:
        self.feed, self.processes, self.task = feed, processes, get_task(spec.task)
        self.loss = loss or self.task.loss
        # In fp32, so that a best score means the same on every device.
        self.contender = Contender("", model, spec, "full-frame", processes.device, "fp32", None, False)
        self.scenes = None
        if recipe.validation is not None:
            if recipe.reference is not None and recipe.validation_reference is None:
                raise ValueError("a run on pairs validates on pairs; name the targets with validation_reference=")
            reading = {key: value for key, value in vars(recipe.reading).items() if key != "views"}
            found = SceneSet.find(
                recipe.validation,
                recipe.validation_reference,
                [self.contender],
                next(iter(feed.grids)),
                recipe.seed,
                reading,
                ("validation", "test"),
            )
            found = _without_test_scenes(found, recipe.validation, resumed)
            for note in found.notes if processes.is_main else ():
                warnings.warn(note, stacklevel=3)
            if spec.task == "underwater" and recipe.validation_reference is None:
                found = replace(found, water=Water("III"))
            self.scenes = replace(found, scenes=found.scenes[processes.rank :: processes.count])
            for scene in self.scenes.scenes:
                self.scenes.read(scene)  # To fail now, and not after hours.

    @torch.no_grad()
    def __call__(self) -> Verdict:
        with evaluating_on(self.contender.model, self.processes.device):
            return self._on_patches() if self.scenes is None else self._on_scenes(self.scenes)

    def _on_scenes(self, scenes: SceneSet) -> Verdict:
        run, picture = describe_run(self.contender, None, None), None
        for scored in score_scenes(scenes, [self.contender], [run], progress=False):
            if picture is None:
                picture = _picture(scored.views, *self.contender.comparable(scored.answer, scored.target))
        run.scenes, run.failures = self.processes.gathered(run.scenes), self.processes.gathered(run.failures)
        if (scores := run.mean) is None:
            raise ValueError(f"validation failed on {run.failures[0].scene}: {run.failures[0].error}")
        return Verdict(scores, next(iter(scores.values())) * (-1 if self.task.lower_is_better else 1), picture)

    def _on_patches(self) -> Verdict:
        spec, rows, picture = self.contender.spec, [], None
        for index in range(self.processes.rank, _PATCHES, self.processes.count):
            views, target = self.feed.held_sample(index)
            with computing_in("fp32", self.processes.device):
                answer = spec.run(self.contender.model, views.clone())
            rows.append({"loss": float(self.loss(answer, target))})
            if spec.task != "disparity":
                rows[-1]["psnr"] = float(psnr(answer, target, luma=False))
            if picture is None:
                picture = _picture(views[0], answer[0], target[0])
        rows = self.processes.gathered(rows)
        scores = {name: fmean(row[name] for row in rows) for name in rows[0]}
        return Verdict(scores, -scores["loss"], picture)


def _without_test_scenes(found: SceneSet, root: Path, resumed: bool) -> SceneSet:
    """Keep test scenes from picking the best weights, unless `root` names them or a `resumed` run has used them."""
    others = [scene for scene in found.scenes if not is_in_test_split(scene, root)]
    if len(others) == len(found.scenes):
        return found
    if others:
        note = f"validation leaves out the {len(found.scenes) - len(others)} scenes in test folders of {root}"
        return replace(found, scenes=others, notes=[*found.notes, note])
    problem = f"{root} has no validation folder, and weights that are picked on its test scenes score too well on them"
    if resumed:
        return replace(found, notes=[*found.notes, f"{problem}; report last.safetensors, and not best"])
    raise ValueError(
        f"{problem}; move some training scenes to a val folder, leave validation= out, "
        f"or name a test folder itself, as in {found.scenes[0].path.parent}"
    )


def _picture(views: Tensor, answer: Tensor, target: Tensor) -> Tensor:
    def centre(x: Tensor) -> Tensor:
        if x.ndim == 2:
            return (x[None] - target.min()) / (target.max() - target.min()).clamp(min=0.1)
        return x[x.shape[0] // 2, x.shape[1] // 2]

    factor = max(1, _PICTURE_SIDE // max(target.shape[-2:]))
    size = [length * factor for length in target.shape[-2:]]
    panels = {
        "input": centre(views),
        "output": centre(answer),
        "target": centre(target),
        "error": error_map(answer, target),
    }
    return side_by_side({name: F.interpolate(x[None].float(), size)[0].clamp(0, 1) for name, x in panels.items()})
