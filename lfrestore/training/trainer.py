"""The training loop."""

import csv
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..data import texture_bank
from ..data.batches import Batch, SyntheticBatches
from ..devices import choose_device, choose_precision, computing_in
from ..files import PathLike, as_path, check_writable
from ..inference.tiling import measure_scale
from ..lightfield import parse_grid
from ..memory import is_out_of_memory
from ..origin import describe, spec_of
from ..progress import progress_bar
from ..registry import create_model, save_model
from ..suggest import unknown_name
from ..weights import read_record, read_state
from .recipe import Recipe, checked_recipe, recipe_values

Loss = Callable[[Tensor, Tensor], Tensor]

_WARM_UP_STEPS = 100
_DECAY = 0.7  # The share of the budget over which the learning rate falls to zero.
_SECONDS_BETWEEN_SAVES = 60.0
_BAR_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"


def train(
    model: nn.Module | str | None = None,
    *,
    out: PathLike,
    recipe: Recipe | None = None,
    loss: Loss | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> nn.Module:
    """Train a registered model, or an instance of one, on rendered scenes, and return it in eval mode.

    `settings` are `Recipe` fields, and replace those of `recipe`. `loss(output, target)` defaults to the model's
    `training_loss(batch)` if it has one, and to L1. The folder `out` gets `last.safetensors` and `log.csv`.
    """
    if model is not None:
        settings["model"] = describe(model)["model"] if isinstance(model, nn.Module) else str(model)
    recipe = checked_recipe(recipe_values(recipe or Recipe()) | settings)
    if recipe.model is None:
        raise ValueError("the recipe names no model; add model=NAME")
    folder = as_path(out)
    check_writable(folder, overwrite)
    device = choose_device(device)
    precision = choose_precision(precision, device, "fp16")
    if not isinstance(model, nn.Module):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            model = create_model(recipe.model, **recipe.arguments)
    if recipe.start_from is not None:
        _start_from(model, recipe.start_from)
    learner = _Learner(model.to(device), recipe, loss, device, precision)
    batches = _batches(model, recipe, device)

    folder.mkdir(parents=True, exist_ok=True)
    weights = folder / "last.safetensors"
    warm_up = min(_WARM_UP_STEPS, (recipe.steps or math.inf) / 10)
    next_save = _SECONDS_BETWEEN_SAVES
    model.train()
    with (
        (folder / "log.csv").open("w", newline="", buffering=1) as file,
        progress_bar("training", 1.0, bar_format=_BAR_LAYOUT, mininterval=1) as bar,
    ):
        log = csv.writer(file)
        log.writerow(["step", "seconds", "learning_rate", "loss"])
        try:
            for step, (done, seconds) in enumerate(_budget(recipe), 1):
                rate = recipe.learning_rate * min(1, step / warm_up, (1 - done) / _DECAY)
                value = learner.step(next(batches), rate)
                log.writerow([step, f"{seconds:.2f}", f"{rate:.3g}", f"{value:.6g}"])
                bar.set_postfix(step=step, loss=value, refresh=False)
                bar.update(done - bar.n)
                if seconds > next_save:
                    learner.save(weights)
                    next_save = seconds + _SECONDS_BETWEEN_SAVES
        except KeyboardInterrupt:
            learner.save(weights)
            bar.write(f"Stopped after {learner.steps} steps; wrote {weights}")
            raise
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise MemoryError(f"{device} ran out of memory; lower batch={recipe.batch} or patch=") from None
            raise
    learner.save(weights)
    return model.eval()


class _Learner:
    """A model with its optimiser, and what it has seen."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, loss: Loss | None, device: torch.device, precision: str
    ) -> None:
        self.model, self.recipe, self.loss, self.device, self.precision = model, recipe, loss, device, precision
        self.optimizer = _optimizer(model, recipe)
        # A mean over millions of pixels has gradients that the default scale would leave subnormal in fp16.
        self.scaler = torch.amp.GradScaler(device.type, 2.0**20, growth_interval=200, enabled=precision == "fp16")
        self.steps = self.scenes = 0

    def step(self, batch: Batch, learning_rate: float) -> float:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.zero_grad()
        with computing_in(self.precision, self.device):
            error = self._objective(batch)
        with computing_in("fp32", self.device):  # Each gradient takes the type of its forward pass, and no TF32.
            self.scaler.scale(error).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        if not math.isfinite(value := error.item()):
            raise FloatingPointError(
                f"the loss became {value} at step {self.steps + 1}; try a lower learning_rate, or precision fp32"
            )
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.steps, self.scenes = self.steps + 1, self.scenes + len(batch[0])
        return value

    def save(self, path: Path) -> None:
        recipe = self.recipe
        source = "drawn textures" if recipe.photos is None else "drawn textures and photographs"
        # Paths are cut to their names, since weights files are passed around.
        paths = {key: getattr(recipe, key).name for key in ("photos", "start_from") if getattr(recipe, key)}
        save_model(
            self.model,
            path,
            overwrite=True,
            recipe=recipe_values(recipe) | paths | {"steps": self.steps},
            training_data=f"{self.scenes} rendered scenes with {source}",
        )

    def _objective(self, batch: Batch) -> Tensor:
        own = getattr(self.model, "training_loss", None)
        if self.loss is None and own is not None:
            return own(batch)
        return (self.loss or F.l1_loss)(spec_of(self.model).run(self.model, batch[0]), batch[1])


def _budget(recipe: Recipe) -> Iterator[tuple[float, float]]:
    """For each step, the share of the budget that is spent and the seconds since the start."""
    start = time.monotonic()
    for step in itertools.count():
        seconds = time.monotonic() - start
        done = max((step + 0.5) / (recipe.steps or math.inf), seconds / 60 / (recipe.minutes or math.inf))
        if done >= 1:
            return
        yield done, seconds


def _batches(model: nn.Module, recipe: Recipe, device: torch.device) -> Iterator[Batch]:
    spec = spec_of(model)
    if spec.task not in ("super_resolution", "disparity"):
        raise ValueError(f"rendered scenes train super_resolution and disparity models, not {spec.task}")
    grids = [parse_grid(grid) for grid in recipe.grids] if spec.grid is None else [spec.grid]
    shares = list(recipe.grids.values()) if spec.grid is None else [1.0]
    scale = spec.scale or measure_scale(model.eval(), spec, grids[0], device)
    textures = texture_bank(recipe.textures, recipe.photos, recipe.seed).to(device)
    source = SyntheticBatches(textures, recipe.scenes, recipe.patch, luma=spec.color != "rgb")

    def draw(step: int) -> Batch:
        seed = 2 * (recipe.seed * 10_000_019 + step)
        (grid,) = random.Random(seed).choices(grids, shares)
        # `batch` counts scenes of the first grid. Other grids get as many views, so that memory stays level.
        count = round(recipe.batch * min(4, math.prod(grids[0]) / math.prod(grid)))
        return source.draw(spec.task, max(count, 1), grid, seed, scale)

    return map(draw, itertools.count())


def _optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    from timm.optim import create_optimizer_v2  # Takes seconds to import.

    names = {"muon": "nmuon", "adam": "adamw"}
    if recipe.optimizer not in names:
        raise unknown_name("optimizer", recipe.optimizer, names)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise ValueError(f"{recipe.model} has no weights to train")
    return create_optimizer_v2(model, names[recipe.optimizer], recipe.learning_rate, recipe.weight_decay)


def _start_from(model: nn.Module, path: Path) -> None:
    """Take the trainable layers and statistics of `path`, except those whose shape differs, as at another scale."""
    read_record(path)
    state, own = read_state(path), model.state_dict()
    if state.keys() != own.keys():
        raise ValueError(f"start_from={path} holds another model's layers")
    fitting = {key: tensor for key, tensor in state.items() if tensor.shape == own[key].shape}
    if left := [key for key in own if key not in fitting]:
        tqdm.write(f"{len(left)} of {len(own)} tensors have another shape in {path.name} and start afresh")
    model.load_state_dict(fitting, strict=False)
