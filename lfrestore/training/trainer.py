"""`train`: from a recipe and a model to a run, new or resumed."""

import random
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm

from ..checkpoints import is_checkpoint, load_checkpoint, read_weights
from ..inference.tiled_runner import eval_mode
from ..inference.tiling import measure_scale
from ..registry.metadata import describe_any, name_of, note_weights, spec_of, unwrapped, weights_of
from ..registry.models import create_model
from ..registry.spec import ModelSpec
from ..tasks import Score
from ..utils.axes import parse_grid
from ..utils.devices import choose_precision, seeded
from ..utils.memory import memory_errors
from ..utils.paths import PathLike, as_path
from ..weights import WeightsRecord, check_fit, read_record, read_state, shipped_files
from .distributed import DistributedContext
from .loader import BatchLoader
from .loop import Loop
from .loss_settings import LossSettings
from .recipe import Recipe, checked_recipe, load_recipe, recipe_values, with_budget
from .run_folder import Progress, RunFolder
from .schedule import Schedule
from .state import TrainState
from .validation import Validation


def train(
    model: nn.Module | PathLike | None = None,
    *,
    out: PathLike,
    recipe: Recipe | PathLike | None = None,
    loss: Score | str | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> nn.Module:
    """Train a model, and return it in eval mode with its last weights. The same call again resumes the run.

    Args:
        model: a module, a registered name or a model file. By default, the recipe's.
        out: the folder for `last.safetensors`, `best.safetensors`, the checkpoints and the logs.
        recipe: a `Recipe`, a YAML file, or a shipped recipe's name.
        loss: `loss(output, target)`, "l1" or "rmse". By default the recipe's, or the model's `training_loss(batch)`
            if it has one, or else its task's.
        device: by default the GPU, if there is one. Under `torchrun` or `accelerate launch`, each process's own.
        precision: by default fp16 on CUDA, and fp32 elsewhere.
        overwrite: start afresh, in place of the run that is in `out`.
        settings: `Recipe` fields, such as `data=` and `steps=`, in place of the recipe's.

    Raises:
        FloatingPointError: if the run diverged. Its files are kept.
    """
    if isinstance(loss, str):
        settings["loss"], loss = loss, None
    base = recipe if isinstance(recipe, Recipe) else Recipe() if recipe is None else load_recipe(recipe)
    if isinstance(model, nn.Module):
        settings |= describe_any(model)
    elif model is not None:
        settings["model"] = str(model)
    recipe = with_budget(checked_recipe(recipe_values(base) | settings))
    if recipe.model is None:
        raise ValueError("the recipe names no model; add model=NAME (--model)")
    processes, folder = DistributedContext(device), RunFolder(as_path(out))
    precision = choose_precision(precision, processes.device, "fp16")
    saved = folder.saved_state(overwrite)
    if len(set(processes.gathered([saved and saved["progress"]["steps"]]))) > 1:
        raise ValueError(f"the machines see different runs in {folder.path}; use a folder that they all share")

    shortage = (
        f"{processes.device} ran out of memory; lower batch={recipe.batch} and raise accumulate=, or lower patch="
    )
    with _own_randomness(recipe.seed, processes.device), memory_errors(shortage):
        network = (
            unwrapped(model)
            if isinstance(model, nn.Module)
            else create_model(recipe.model, backbone=recipe.backbone, **recipe.arguments)
        )
        earlier = (weights_of(network) or WeightsRecord("", {})).training_data
        if saved is None and recipe.start_from is not None:
            earlier = _start_from(network, recipe.start_from)
        spec = spec_of(network.to(processes.device))
        with eval_mode(network, processes.device):
            grid = spec.grid or parse_grid(next(iter(recipe.grids)))
            spec = replace(spec, scale=spec.scale or measure_scale(network, spec, grid, processes.device))
        identity = _identity(recipe, loss, spec, processes) | {"after": saved["recipe"]["after"] if saved else earlier}
        folder.loss_settings = LossSettings(loss, network).unchanged
        learner, progress = TrainState(network.train(), spec, recipe, loss, processes, precision), Progress()
        if saved is not None:
            changed, progress = folder.changed_keys(saved, identity), Progress(**saved["progress"])
            check_fit(saved["learner"]["model"], network.state_dict(), f"the run in {folder.path}")
            learner.load(saved["learner"])
            if any(key.startswith("validation") for key in changed):
                progress.best = None
            if processes.is_main:
                tqdm.write(", with a new ".join([f"Found step {progress.steps} in {folder.path}", *changed]))
        same_validation = saved is not None and "validation" not in changed
        feed = BatchLoader(recipe, spec, processes, folder.path)
        with closing(feed.store):
            loop = Loop(
                recipe,
                identity,
                WeightsRecord(**describe_any(network), training_data=identity["after"]),
                folder,
                processes,
                feed,
                Schedule.of(recipe, feed),
                learner,
                Validation(learner.result, spec, recipe, feed, processes, learner.loss, same_validation),
                progress,
            )
            if was_unfinished := loop.spent < 1:
                loop.run()
            elif saved is not None:
                folder.changed_keys(saved, identity, goes_on=False)
    processes.gathered([])  # The files are there when any process returns.
    loop.check_convergence()
    if not was_unfinished:
        advice = "raise its budget to go on, or start again with overwrite=True (--overwrite)"
        warnings.warn(f"the run in {folder.path} has finished already; {advice}", stacklevel=2)
    network.load_state_dict(learner.result.state_dict())
    note_weights(network, loop.current_record())
    return network.eval()


def _identity(recipe: Recipe, loss: Score | None, spec: ModelSpec, processes: DistributedContext) -> dict[str, Any]:
    """What makes two starts the same run."""
    name = recipe.loss if loss is None else getattr(loss, "__name__", type(loss).__name__)
    if name == "<lambda>":
        name = f"lambda of {', '.join(loss.__code__.co_names)}"  # type: ignore[union-attr]
    scenes = recipe.batch * recipe.accumulate * processes.count
    return recipe_values(recipe) | {"loss": name, "scale": spec.scale, "batch x accumulate x processes": scenes}


def _start_from(model: nn.Module, source: Path) -> str:
    """Take the tensors of a weights file, except those of another shape, as at another scale. Says what they saw."""
    path = as_path(source)
    if not path.is_file():
        path = next((file for file in shipped_files() if file.stem == str(source)), path)
    if is_checkpoint(path):
        load_checkpoint(model, read_weights(path).state, path)
        return f"the checkpoint {path.name}"
    record, state, own = read_record(path), read_state(path), model.state_dict()
    if state.keys() != own.keys() and record.model != name_of(model):
        raise ValueError(f"start_from={path} holds another model's layers")
    fitting = {key: tensor for key, tensor in state.items() if key in own and tensor.shape == own[key].shape}
    if left := [key for key in own if key not in fitting]:
        tqdm.write(f"{len(left)} of {len(own)} tensors are not in {path.name}, or not in that shape, and start afresh")
    model.load_state_dict(fitting, strict=False)
    return record.training_data


@contextmanager
def _own_randomness(seed: int, device: torch.device) -> Iterator[None]:
    """Leave the caller's random generators as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with seeded(seed, device):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
