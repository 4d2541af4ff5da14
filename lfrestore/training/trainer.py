"""`train`: from a recipe and a model to a run, new or resumed."""

import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from tqdm.auto import tqdm

from ..data.items import is_path
from ..inference.tiled_runner import eval_mode
from ..inference.tiling import measure_scale
from ..registry.metadata import describe_any, is_registered, name_of, note_weights, spec_of, unwrapped
from ..registry.models import check_rebuilds, is_weights_file, model_in
from ..registry.spec import ModelSpec
from ..utils.axes import parse_grid
from ..utils.devices import choose_precision
from ..utils.memory import memory_errors
from ..utils.paths import PathLike, as_path
from ..weights import WeightsRecord, check_fit, shipped_weights
from .distributed import DistributedContext
from .inputs import Inputs
from .loop import Loop
from .objective import Loss
from .recipe import Recipe, checked_recipe, load_recipe, recipe_values, with_budget
from .run_folder import Progress, RunFolder
from .schedule import Schedule
from .seeding import private_generators, seed_everything
from .settings import Settings
from .start import build_model, load_start
from .state import TrainState
from .validation import Validation


def train(
    model: nn.Module | PathLike | None = None,
    *,
    out: PathLike,
    recipe: Recipe | PathLike | None = None,
    loss: Loss | str | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> nn.Module:
    """Train or fine-tune a model. The same call again resumes the run.

    Args:
        model: a module, which is trained in place from the weights that it has. Or a registered name or a model file,
            which starts from random weights unless `pretrained=True` or `weights=` is given. Or a weights file, which
            is fine-tuned. By default, the recipe's model.
        out: the folder for `last.safetensors`, `best.safetensors`, the checkpoints and the logs.
        recipe: a `Recipe`, a YAML file, or a shipped recipe's name. Fine-tuning defaults to the recipe "finetune".
        loss: "l1", "rmse", or `loss(output, target)` for (B, U, V, C, H, W) batches. It returns one number as a
            tensor, or a dict of named terms, which are summed and logged apart. If it is a module, its parameters are
            trained too. By default the recipe's, or the model's `training_loss(batch)`, or else its task's.
        device: by default the GPU, if there is one. Under `torchrun` or `accelerate launch`, each process's own.
        precision: by default fp16 on CUDA, and fp32 elsewhere.
        overwrite: start afresh, in place of the run that is in `out`.
        **settings: `Recipe` fields, such as `steps=`, in place of the recipe's, and `scale=` for a model given by name.
            `data=` and `validation=` also take light fields in memory or a `Dataset`, and `degradation=` takes what
            `degrade` does. `seed=` covers the first weights of a model given by name, the batches, and whatever the
            model, the loss or a dataset draws from the global generators of Python, NumPy and PyTorch.

    Returns:
        The model with its last weights, or their moving average, in eval mode.

    Raises:
        ValueError: a setting is wrong, or the data does not suit the model.
        FileExistsError: `out` holds a run with other settings, or other files.
        FloatingPointError: the run diverged. Its files are kept.

    Example:
        >>> model = train("oht_t", pretrained=True, data="my_scenes", out="runs/tuned", steps=2000)  # doctest: +SKIP
    """
    if isinstance(loss, str):
        settings["loss"], loss = loss, None
    inputs, settings = Inputs.split(settings)
    start_is_unstated = recipe is None and "pretrained" not in settings
    recipe = _full_recipe(model, recipe, settings)
    processes, folder = DistributedContext(device), RunFolder(as_path(out))
    precision = choose_precision(precision, processes.device, "fp16")
    saved = folder.saved_state(overwrite)
    checkpoint = None if saved is None else folder.newest
    if recipe.model is None and recipe.weights is not None:
        recipe = replace(recipe, model=model_in(checkpoint or recipe.weights))
    if len(set(processes.gathered([saved and saved["progress"]["steps"]]))) > 1:
        raise ValueError(f"the machines see different runs in {folder.path}; use a folder that they all share")

    shortage = (
        f"{processes.device} ran out of memory; lower batch={recipe.batch} and raise accumulate=, or lower patch="
    )
    with private_generators(recipe.seed, processes.device), memory_errors(shortage):
        is_module = isinstance(model, nn.Module)
        network = unwrapped(model) if isinstance(model, nn.Module) else build_model(recipe, checkpoint)
        start = load_start(network, recipe) if saved is None else _start_of(saved)
        if saved is None and processes.is_main:
            _warn_of_start(network, recipe, is_module, start_is_unstated)
        seed_everything([recipe.seed], processes.device)  # A caller's dataset draws alike on every start.
        inputs, recipe = inputs.with_degradation(recipe, start.recipe.get("degradation"))
        spec = _measured_spec(network.to(processes.device), recipe, processes.device)
        identity = _identity(recipe, loss, spec, processes) | {"after": start.training_data}
        folder.settings = Settings({"loss": loss, "degradation": inputs.degradation}, network)
        state = TrainState(network.train(), spec, recipe, loss, processes, precision, saved and saved["learner"])
        progress, same_validation = Progress(training_time=[dict(entry) for entry in start.training_time]), False
        if saved is not None:
            changed, progress = folder.changed_keys(saved, identity), Progress(**saved["progress"])
            check_fit(saved["learner"]["model"], network.state_dict(), f"the run in {folder.path}")
            state.load(saved["learner"])
            same_validation = "validation" not in changed
            if any(key.startswith("validation") for key in changed):
                progress.best = None
            if processes.is_main:
                tqdm.write(", with a new ".join([f"Found step {progress.steps} in {folder.path}", *changed]))
        seed_everything([recipe.seed], processes.device)
        with closing(inputs.open_loader(recipe, spec, processes, folder.path)) as loader:
            loop = Loop(
                recipe,
                identity,
                WeightsRecord(**describe_any(network), training_data=start.training_data),
                folder,
                processes,
                loader,
                Schedule.of(recipe, loader),
                state,
                Validation(state.result, spec, recipe, inputs, loader, processes, state.loss, same_validation),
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
    network.load_state_dict(state.result.state_dict())
    note_weights(network, loop.current_record())
    return network.eval()


def _full_recipe(
    model: nn.Module | PathLike | None, recipe: Recipe | PathLike | None, settings: dict[str, Any]
) -> Recipe:
    """Merge the model and the caller's `settings` into the recipe."""
    if recipe is None:
        is_file = is_path(model) and is_weights_file(model)
        recipe = "finetune" if is_file or settings.get("pretrained") or settings.get("weights") else Recipe()
    values = recipe_values(recipe if isinstance(recipe, Recipe) else load_recipe(recipe)) | settings
    if isinstance(model, nn.Module):
        for key in filter(settings.get, ("pretrained", "weights", "scale")):
            raise ValueError(f"a module is trained as it is; give {key}= to create_model, or pass the model's name")
        values |= describe_any(model) | {"pretrained": False}
    elif model is not None:
        values["model"] = str(model)
    if (scale := values.pop("scale", None)) is not None:
        values["arguments"] = values["arguments"] | {"scale": scale}
    full = checked_recipe(values)
    if full.model is not None and is_weights_file(full.model):
        full = replace(full, model=None, weights=as_path(full.model))
    if full.model is None and full.weights is None:
        raise ValueError("the recipe names no model; add model=NAME (--model)")
    if full.start_from is not None and (full.pretrained or full.weights):
        raise ValueError(
            f"start_from={full.start_from} and {'weights' if full.weights else 'pretrained'} both say which weights to "
            "start from; keep one, as with start_from=null or pretrained=false"
        )
    return with_budget(full)


def _start_of(saved: dict[str, Any]) -> WeightsRecord:
    """Recall what a resumed run took from the weights that it started from."""
    return WeightsRecord("", {}, recipe=saved["recipe"], training_data=saved["recipe"]["after"])


def _warn_of_start(network: nn.Module, recipe: Recipe, is_module: bool, start_is_unstated: bool) -> None:
    """Speak up if the run ignores shipped weights, or will save weights that cannot be loaded by name."""
    if is_module:
        try:
            if is_registered(network):
                check_rebuilds(network)
        except ValueError as error:
            warnings.warn(f"load_model will not give this run's network: {error}", stacklevel=3)
    elif not (recipe.pretrained or recipe.weights or recipe.start_from) and shipped_weights(name_of(network)):
        note = (
            f"{name_of(network)} starts from random weights; pretrained=True (--pretrained) fine-tunes the shipped ones"
        )
        if start_is_unstated:
            warnings.warn(f"{note}, and pretrained=False silences this", stacklevel=3)
        else:
            tqdm.write(note)


def _measured_spec(network: nn.Module, recipe: Recipe, device: torch.device) -> ModelSpec:
    """Return the model's spec, with its scale measured if it does not state one."""
    spec = spec_of(network).with_to_views(recipe.to_views)
    with eval_mode(network, device):
        grid = spec.grid or parse_grid(next(iter(recipe.grids)))
        return replace(spec, scale=spec.scale or measure_scale(network, spec, grid, device))


def _identity(recipe: Recipe, loss: Loss | None, spec: ModelSpec, processes: DistributedContext) -> dict[str, Any]:
    """Collect the settings that two starts of one run must share."""
    name = recipe.loss if loss is None else getattr(loss, "__name__", type(loss).__name__)
    if name == "<lambda>":
        name = f"lambda of {', '.join(loss.__code__.co_names)}"  # type: ignore[union-attr]
    scenes = recipe.batch * recipe.accumulate * processes.count
    return recipe_values(recipe) | {"loss": name, "scale": spec.scale, "batch x accumulate x processes": scenes}
