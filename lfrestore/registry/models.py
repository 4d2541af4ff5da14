"""Models by name: registering, creating, saving and loading them."""

import functools
import importlib
import inspect
import json
import re
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..checkpoints import State, is_checkpoint, load_checkpoint, read_weights
from ..utils.paths import PathLike, as_path
from ..utils.suggest import unknown_name
from ..utils.untrusted import check_may_run, is_description, restricted, with_callers_backbone, with_declared_types
from ..weights import WeightsRecord, check_fit, shipped_files, shipped_weights, write_weights
from .metadata import Builder, describe, local_arguments, note_weights, noting_origin, rename, unwrapped
from .rebuilding import first_difference
from .spec import ModelSpec

ENTRY_POINT_GROUP = "lfrestore.models"


@dataclass(frozen=True)
class _Entry:
    build: Callable[..., nn.Module]
    spec: ModelSpec


_entries: dict[str, _Entry] = {}
_built_in: set[str] = set()


def register_model(name: str, task: str, **spec: Any) -> Callable[[Builder], Builder]:
    """Register a module class, or a function that builds a module, under `name`.

    Registering a name again replaces it, so a notebook cell can be rerun.

    Args:
        name: what `create_model` and `--model` call it.
        task: the name of its task, such as "super_resolution".
        **spec: other `ModelSpec` fields, such as `scale` and `color`.

    Raises:
        ValueError: the name is a built-in model's, or the task or a field is wrong.

    Example:
        >>> @register_model("doubler", task="super_resolution", scale=2, color="any")
        ... class Doubler(nn.Module):
        ...     def forward(self, x):
        ...         return x.repeat_interleave(2, -1).repeat_interleave(2, -2)
        >>> create_model("doubler")
        Doubler()
    """
    declared = ModelSpec(task, **spec)

    def register(builder: Builder) -> Builder:
        _load_built_ins()
        if name in _built_in:
            raise ValueError(f"{name!r} is a built-in model; register yours under another name")
        noting = noting_origin(builder, name, declared)
        _entries[name] = _Entry(noting, declared)
        return noting

    return register


def reserve_registered_names() -> None:
    """Keep the names registered so far, those of the built-in models, from being replaced."""
    _built_in.update(_entries)


def task_of(name: str) -> str:
    return _entry(name).spec.task


def takes_argument(name: str, argument: str) -> bool:
    return argument in inspect.signature(_entry(name).build).parameters


def free_arguments(name: str) -> set[str]:
    """Return the arguments that a model's weights do not fix: those of its `free_arguments`, or else `steps`."""
    return set(getattr(_entry(name).build, "free_arguments", ("steps",)))


def former_defaults(name: str) -> dict[str, Any]:
    """Return the values that arguments had before their defaults changed, for the files that do not store them."""
    return dict(getattr(_entry(name).build, "former_defaults", {}))


def backbone_for(weights: PathLike, backbone: PathLike | None) -> PathLike | None:
    """Where several weights files share one `backbone` argument, it is for those whose models have one."""
    return backbone if backbone is not None and takes_argument(model_in(weights), "backbone") else None


def registered_names() -> list[str]:
    _load_plug_ins()
    return sorted(_entries)


def create_model(
    name: PathLike,
    /,
    *,
    pretrained: bool = False,
    weights: PathLike | None = None,
    backbone: PathLike | None = None,
    **arguments: Any,
) -> nn.Module:
    """Build a registered model from its `arguments`.

    With `pretrained=True` or `weights=`, the arguments stored with the weights apply, and the model is in eval mode.
    With neither, its weights are random.

    Args:
        name: a registered name, or a Python file, which is run: `my_net.py:name`, or a BasicLFSR model file or package.
        pretrained: load the shipped weights.
        weights: a file from `save_model` or `train`, a run's `checkpoint.pt`, or a plain state dict as `.safetensors`
            or `.pth`. A state dict stores no arguments, so pass those that it needs. `epit`, `lft` and `distgssr` also
            take BasicLFSR's key names.
        backbone: where a model that builds on frozen weights finds them: a hub name or a folder. Nothing that a
            weights file names is run or fetched, so a backbone other than the default must be passed here.
        **arguments: the model's own, such as `scale`.

    Raises:
        ValueError: the name or an argument is unknown, no weights ship for the model, or the weights do not fit it.
        FileNotFoundError: there is no file at `weights`.

    Example:
        >>> create_model("bicubic", scale=2)
        Interpolation(scale=2, mode='bicubic')
    """
    name = registered_name(name)
    entry = _entry(name)
    accepted = inspect.signature(entry.build).parameters
    if backbone is not None and "backbone" in accepted:
        arguments["backbone"] = backbone
    elif backbone is not None and not (
        weights and (own := read_weights(weights).record) and _nests_backbone(own.arguments)
    ):
        raise ValueError(f"{name} has no backbone; leave backbone= (--backbone) out")
    if entry.spec.scale is not None and "scale" not in accepted:
        scale = arguments.pop("scale", entry.spec.scale)
        if scale != entry.spec.scale:
            raise ValueError(f"{name} has scale {entry.spec.scale} only, got {scale}")
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in arguments.keys() - accepted.keys():
            raise unknown_name(f"{name} argument", key, accepted)
    if pretrained and weights is None:
        weights = _shipped_file(name, arguments)
        if weights is None and "backbone" in accepted:  # Refused before gigabytes are fetched.
            raise ValueError(_no_shipped_weights(name, arguments))
    if weights is None:
        model = _build(name, arguments)
        if pretrained and any(True for _ in model.parameters()):
            raise ValueError(_no_shipped_weights(name, arguments))
        return model.eval() if pretrained else model
    state, stored = read_weights(weights)
    record = stored or _checkpoint_record(name, state, weights)
    if record.model != name:
        raise ValueError(f"{weights} holds weights for {record.model!r}, not {name!r}")
    if stored is not None:
        record = replace(record, arguments=former_defaults(name) | record.arguments)
    if conflicts := _conflicts(record, arguments):
        raise ValueError(f"{weights} was made with {conflicts}; leave that argument out, or use other weights")
    model = _build_stored(record, as_path(weights), arguments, backbone)
    if stored is None:
        load_checkpoint(model, state, weights)
    else:
        check_fit(state, model.state_dict(), weights)
        model.load_state_dict(state)
    free = {key: _as_json(arguments[key]) for key in sorted(arguments.keys() & free_arguments(name))}
    if changed := [f"{key}={value}" for key, value in free.items() if value != record.arguments.get(key)]:
        suffix = f" with {', '.join(changed)}"  # A loss holds only for the arguments that it was measured with.
        losses = {key.removesuffix(suffix): loss for key, loss in record.precision_loss.items() if key.endswith(suffix)}
        record = replace(record, precision_loss=losses)
    note_weights(model, record)
    return model.eval()


def load_model(path: PathLike, *, backbone: PathLike | None = None) -> nn.Module:
    """Rebuild the model that a file describes, with its weights and in eval mode.

    Args:
        path: a file from `save_model` or `train`, a run's `checkpoint.pt`, or a BasicLFSR checkpoint.
        backbone: as in `create_model`.

    Raises:
        ValueError: the file is damaged, or does not name a registered model. Use `create_model(name, weights=path)`.
        FileNotFoundError: there is no such file.

    Example:
        >>> model = load_model("runs/mine/best.safetensors")  # doctest: +SKIP
    """
    return create_model(model_in(path), weights=path, backbone=backbone)


def is_weights_file(model: PathLike) -> bool:
    return is_checkpoint(model) or Path(model).suffix == ".safetensors"


def model_in(weights: PathLike) -> str:
    """Find the registered name of the model that a weights file belongs to. No file that it names is run."""
    _load_plug_ins()
    advice = "name its model or model file too, with --model or create_model(model, weights=...)"
    state, record = read_weights(weights)
    if record is not None:
        if record.model not in _entries:
            raise ValueError(f"{weights} holds weights for {record.model!r}, which is not registered; {advice}")
        return record.model
    for name, entry in _entries.items():
        if (known := getattr(entry.build, "checkpoint_format", None)) and known.recognises(state):
            return name
    raise ValueError(
        f"{weights} does not say which model it belongs to, and its keys, such as {next(iter(state))}, "
        f"are of no known model; {advice}"
    )


def registered_name(model: PathLike) -> str:
    """Return a name as it is. Run a model file, and return the name that it registers."""
    _load_built_ins()
    if model in _entries:
        return str(model)
    files = importlib.import_module("lfrestore.models.files")
    if not files.is_model_file(str(model)):
        return str(model)
    check_may_run(str(model))
    return files.register_file(str(model))


def builders() -> dict[str, Callable[..., nn.Module]]:
    return {name: entry.build for name, entry in _entries.items()}


def save_model(model: nn.Module, path: PathLike, *, half: bool = False, overwrite: bool = False, **record: Any) -> None:
    """Write a registered model's weights with its name and arguments, so that `load_model` can rebuild it.

    Args:
        model: a model whose class or builder has `register_model`. It may be compiled or data-parallel.
        path: the `.safetensors` file to write.
        half: store the weights in fp16.
        overwrite: replace a file that is there.
        **record: other `WeightsRecord` fields, such as `licence`.

    Raises:
        ValueError: the model is not registered, or its name and arguments would build another network, as they would
            after a layer was replaced. Nothing is written.
        FileExistsError: the file is there already.

    Example:
        >>> save_model(create_model("oht_t"), "oht.safetensors", licence="MIT")  # doctest: +SKIP
    """
    model = unwrapped(model)
    check_rebuilds(model)
    write_weights(path, model.state_dict(), WeightsRecord(**describe(model), **record), half=half, overwrite=overwrite)


def check_rebuilds(model: nn.Module) -> None:
    """Raise `ValueError` unless the name and arguments that would be stored for `model` build the same network."""
    name, arguments = _as_json(describe(model)).values()
    try:
        with torch.random.fork_rng(devices=[]):
            if name in _built_in:
                arguments |= with_declared_types(
                    _entry(name).build, {k: v for k, v in arguments.items() if not is_description(v)}
                )
            problem = first_difference(model, _build(name, local_arguments(model) | arguments), arguments)
    except Exception as error:  # Wrong arguments raise anything.
        problem = str(error).partition("\n")[0]
    if problem:
        raise ValueError(
            f"{name} could not be rebuilt from its name and arguments: {problem}. Register a function that builds it "
            "as it is now, or keep its tensors alone with torch.save(model.state_dict(), path)"
        )


def _build(name: str, arguments: dict[str, Any]) -> nn.Module:
    def revived(value: Any) -> Any:
        return _build(value["model"], value["arguments"]) if is_description(value) else value

    entry = _entry(name)
    try:
        model = entry.build(**{key: revived(value) for key, value in arguments.items()})
    except TypeError as error:
        raise ValueError(f"{name} cannot be built from the arguments {arguments}: {error}") from error
    rename(model, name, entry.spec)
    return model


def _build_stored(record: WeightsRecord, source: Path, asked: dict[str, Any], backbone: PathLike | None) -> nn.Module:
    """Build the model of a weights file. Only the caller's arguments, and the defaults, are trusted."""

    def built(name: str, stored: dict[str, Any], nested: bool = True) -> nn.Module:
        build = _entry(name).build
        stored = with_callers_backbone(build, stored, backbone, nested)
        stored = {key: built(v["model"], v["arguments"]) if is_description(v) else v for key, v in stored.items()}
        return _build(name, with_declared_types(build, stored) if name in _built_in else stored)

    parameters = inspect.signature(_entry(record.model).build).parameters
    trusted = {key: parameter.default for key, parameter in parameters.items()} | asked
    arguments = asked | record.arguments | {key: asked[key] for key in asked.keys() & free_arguments(record.model)}
    says_more = any(key not in trusted or _as_json(trusted[key]) != _as_json(arguments[key]) for key in arguments)
    try:
        with restricted(source) if says_more else nullcontext():
            return built(record.model, arguments, nested=False)
    except OSError:
        raise
    except Exception as error:  # Wrong arguments raise anything.
        cause = str(error).partition("\n")[0][:400]
        raise ValueError(f"cannot build {record.model} from {source}: {cause}") from error


def _nests_backbone(arguments: dict[str, Any]) -> bool:
    """Tell whether a model among stored `arguments`, at any depth, takes a backbone."""
    nested = [value for value in arguments.values() if is_description(value) and value["model"] in _entries]
    return any(takes_argument(each["model"], "backbone") or _nests_backbone(each["arguments"]) for each in nested)


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=repr))


def _checkpoint_record(name: str, state: State, path: PathLike) -> WeightsRecord:
    known = getattr(_entry(name).build, "checkpoint_format", None)
    return WeightsRecord(name, {} if known is None else known.arguments(state, Path(path).name))


def _conflicts(record: WeightsRecord, arguments: dict[str, Any]) -> str:
    """The stored arguments that differ from those asked for, as text."""

    def agrees(stored: Any, asked: Any) -> bool:
        names_it = isinstance(stored, dict) and stored.get("model") == asked
        return names_it or stored == _as_json(asked)

    differing = [
        key
        for key in arguments
        if key in record.arguments.keys() - free_arguments(record.model)
        and not agrees(record.arguments[key], arguments[key])
    ]
    return ", ".join(f"{key}={record.arguments[key]!r}, not {arguments[key]!r}" for key in differing)


def _shipped_file(name: str, arguments: dict[str, Any]) -> Path | None:
    parameters = inspect.signature(_entry(name).build).parameters
    defaults = {key: each.default for key, each in parameters.items() if each.default is not each.empty}
    wanted = {"scale": defaults["scale"]} | arguments if "scale" in defaults else arguments
    for path, record in shipped_weights(name).items():
        # An argument that is newer than a record has a default that keeps the model as it was.
        if not _conflicts(replace(record, arguments=_as_json(defaults) | record.arguments), wanted):
            return path
    return None


def _no_shipped_weights(name: str, arguments: dict[str, Any]) -> str:
    asked = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    shipped = ", ".join(re.sub(r"_x(\d+)$", r" at scale \1", path.stem) for path in shipped_files())
    return f"no weights ship for {name}({asked}); pass weights= (--weights FILE), or use one of: {shipped}"


def _entry(name: str) -> _Entry:
    _load_built_ins()
    if name not in _entries:
        _load_plug_ins()
    if name not in _entries:
        raise unknown_name("model", name, _entries)
    return _entries[name]


def _load_built_ins() -> None:
    importlib.import_module("lfrestore.models")


@functools.cache
def _load_plug_ins() -> None:
    _load_built_ins()
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:  # One broken package must not take the others down.
            warnings.warn(f"the model plug-in {entry_point.value!r} failed to load: {error!r}", stacklevel=2)
