"""Scoring a model while it trains. Each process takes its share of the scenes."""

import math
import warnings
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.catalog import is_in_test_split
from ..data.items import as_items, is_path
from ..evaluation.protocol import EvaluatedModel
from ..evaluation.report import ScoreWarning, remark_lines
from ..evaluation.scenes import SceneSet
from ..evaluation.scoring import describe_run, score_scenes
from ..evaluation.screening import screen
from ..inference.tiled_runner import eval_mode
from ..metrics import psnr
from ..metrics.full_reference import allow_any_scale
from ..registry.spec import ModelSpec
from ..utils.devices import autocast
from ..viz import error_map, side_by_side
from .distributed import DistributedContext
from .inputs import Inputs, Loader, holds_pairs
from .objective import Loss, loss_value
from .recipe import Recipe

_PATCHES = 16
_PICTURE_SIDE = 256


class ValidationResult(NamedTuple):
    """Hold the outcome of one validation.

    Attributes:
        scores: each metric by name.
        score: the first of them, negated if lower is better.
        picture: an input, output, target and error, side by side.
        fit: the mean absolute error on the fixed training patches, and their loss or NaN. They show divergence.
    """

    scores: dict[str, float]
    score: float
    picture: Tensor | None
    fit: tuple[float, float]


class Validation:
    """Score a model on whole validation scenes, or else on fixed patches drawn like the training data."""

    def __init__(
        self,
        model: nn.Module,
        spec: ModelSpec,
        recipe: Recipe,
        inputs: Inputs,
        loader: Loader,
        processes: DistributedContext,
        loss: Loss | None,
        resumed: bool,
    ) -> None:
        self.loader, self.processes, self.task = loader, processes, spec.get_task()
        self.loss = self.task.loss if loss is None else loss
        # In fp32, so that a best score means the same on every device.
        self.evaluated = EvaluatedModel("", model, spec, "full-frame", processes.device, "fp32", None, False)
        self.scenes = None
        self._said: set[str] = set()
        if (data := inputs.chosen("validation", recipe)) is None:
            return
        reference = inputs.chosen("validation_reference", recipe)
        if reference is None and not holds_pairs(data):
            if recipe.reference is not None:
                raise ValueError("a run on pairs validates on pairs; name the targets with validation_reference=")
            self.evaluated = replace(self.evaluated, degradation=loader.degradation or self.task.validation_degradation)
        reading = {key: value for key, value in vars(recipe.reading).items() if key != "views"}
        grid, splits = next(iter(loader.grids)), ("validation", "test")
        found = SceneSet.find(data, reference, [self.evaluated], grid, recipe.seed, reading, splits)
        found = _without_test_scenes(found, data, resumed)
        for note in found.notes if processes.is_main else ():
            warnings.warn(note, stacklevel=3)
        self.scenes = replace(found, scenes=found.scenes[processes.rank :: processes.count])

    def check_scenes(self) -> None:
        """Read this process's scenes, to fail now and not after hours."""
        if self.scenes is not None:
            for scene in self.scenes.scenes:
                self.scenes.read(scene)

    @torch.no_grad()
    def __call__(self) -> ValidationResult:
        with eval_mode(self.evaluated.model, self.processes.device), allow_any_scale():
            on_patches = self._on_patches()
            return on_patches if self.scenes is None else self._on_scenes(self.scenes, on_patches.fit)

    def _on_scenes(self, scenes: SceneSet, fit: tuple[float, float]) -> ValidationResult:
        run, picture = describe_run(self.evaluated, None, None), None
        for scored in score_scenes(scenes, [self.evaluated], [run], progress=False):
            if picture is None:
                picture = _picture(scored.views, *self.evaluated.comparable(scored.output, scored.target))
            # A network that starts as the identity would score infinitely well on it, and stay the best for ever.
            if torch.equal(scored.views, scored.target):
                run.flat_scenes.append((scored.scene.dataset, scored.scene.name))
        for name in ("scenes", "failures", "flat_scenes", "remarks"):
            setattr(run, name, self.processes.gathered(getattr(run, name)))
        if (scores := run.mean) is None:
            raise ValueError(f"validation failed on {run.failures[0].scene}: {run.failures[0].error}")
        for line in remark_lines([run]) if self.processes.is_main else ():
            if line not in self._said:
                self._said.add(line)
                warnings.warn(f"in validation: {line}", ScoreWarning, stacklevel=2)
        return ValidationResult(
            scores, next(iter(scores.values())) * (-1 if scenes.task.lower_is_better else 1), picture, fit
        )

    def _on_patches(self) -> ValidationResult:
        spec, rows, picture = self.evaluated.spec, [], None
        for index in range(self.processes.rank, _PATCHES, self.processes.count):
            views, target = self.loader.validation_sample(index)
            with autocast("fp32", self.processes.device):
                output = spec.run(self.evaluated.model, views.clone())
            # Only where it picks the best weights: a loss may need gradients, which are off here.
            loss = float(loss_value(self.loss(output, target)).total) if self.scenes is None else math.nan
            row = {"error": float((output - target).abs().mean()), "loss": loss}
            given = self.task.given_views((views.shape[1], views.shape[2]))
            counted, is_flat, _ = screen(target[0], self.evaluated.protocol, given)
            if self.task.outputs_views and not is_flat:
                each = psnr(output[0], target[0], luma=False, reduction="none")
                row["psnr"] = float((each if counted is None else each[counted]).mean())
            rows.append(row)
            if picture is None and self.scenes is None:
                picture = _picture(views[0], output[0], target[0])
        rows = self.processes.gathered(rows)
        scores = {name: fmean(row[name] for row in rows if name in row) for name in max(rows, key=len)}
        error = scores.pop("error")
        return ValidationResult(scores, -scores["loss"], picture, (error, scores["loss"]))


def _without_test_scenes(found: SceneSet, data: Any, resumed: bool) -> SceneSet:
    """Keep test scenes from picking the best weights, unless `data` names their folder or a `resumed` run used them."""
    items, keys = as_items(data)
    roots = [items[key] for key in keys if isinstance(items, list | tuple | dict) and is_path(items[key])]
    root = ", ".join(map(str, roots))
    others = [scene for scene in found.scenes if not any(is_in_test_split(scene, each) for each in roots)]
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


def _picture(views: Tensor, output: Tensor, target: Tensor) -> Tensor:
    def centre(x: Tensor) -> Tensor:
        if x.ndim == 2:
            return (x[None] - target.min()) / (target.max() - target.min()).clamp(min=0.1)
        return x[x.shape[0] // 2, x.shape[1] // 2]

    factor = max(1, _PICTURE_SIDE // max(target.shape[-2:]))
    size = [length * factor for length in target.shape[-2:]]
    panels = {
        "input": centre(views),
        "output": centre(output),
        "target": centre(target),
        "error": error_map(output, target),
    }
    return side_by_side({name: F.interpolate(x[None].float(), size)[0].clamp(0, 1) for name, x in panels.items()})
