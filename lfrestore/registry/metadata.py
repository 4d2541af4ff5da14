"""How a model was made: its name, arguments and declared spec, noted on the model itself."""

import functools
import inspect
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from torch import nn

from ..tasks import get_task
from ..weights import WeightsRecord
from .spec import ModelSpec

Builder = TypeVar("Builder", bound=Callable[..., nn.Module])

_ATTRIBUTE = "_lfrestore_origin"  # In the model's own dictionary, so it survives copies and pickles.


@dataclass(frozen=True)
class _Origin:
    name: str | None  # None for a subclass of a registered class: the same limits, but another model.
    arguments: dict[str, Any]
    spec: ModelSpec
    weights: WeightsRecord | None = None
    checksum: int | None = None  # Of the tensors that `weights` speaks of.


def noting_origin(builder: Builder, name: str, spec: ModelSpec) -> Builder:
    """Make `builder` note the origin on each model, whether it is called through `create_model` or directly."""
    signature = inspect.signature(builder)

    def note(model: nn.Module, name: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {}
        for key, value in bound.arguments.items():
            kind = signature.parameters[key].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            elif kind is not inspect.Parameter.VAR_POSITIONAL:
                arguments[key] = value
        model.__dict__[_ATTRIBUTE] = _Origin(name, arguments, spec)

    if isinstance(builder, type):
        initialise = builder.__init__  # type: ignore[misc]

        @functools.wraps(initialise)
        def initialise_and_note(self: nn.Module, *args: Any, **kwargs: Any) -> None:
            initialise(self, *args, **kwargs)
            note(self, name if type(self) is builder else None, args, kwargs)

        builder.__init__ = initialise_and_note  # type: ignore[misc]
        return builder

    @functools.wraps(builder)
    def build_and_note(*args: Any, **kwargs: Any) -> nn.Module:
        model = builder(*args, **kwargs)
        note(model, name, args, kwargs)
        return model

    return cast(Builder, build_and_note)


def rename(model: nn.Module, name: str, spec: ModelSpec) -> None:
    """Set the name that was asked for, since a class that is registered under several notes only the last."""
    model.__dict__[_ATTRIBUTE] = replace(model.__dict__[_ATTRIBUTE], name=name, spec=spec)


def note_weights(model: nn.Module, record: WeightsRecord) -> None:
    origin = _origin(model) or _Origin(None, {}, ModelSpec())
    checksum = _checksum(model) if record.precision_loss else None
    model.__dict__[_ATTRIBUTE] = replace(origin, weights=record, checksum=checksum)


def has_recorded_weights(model: nn.Module) -> bool:
    """Tell whether the weights are still those whose `precision_loss` is recorded, and not trained or replaced."""
    origin = _origin(model)
    return origin is not None and origin.checksum == _checksum(model)


def _checksum(model: nn.Module) -> int:
    checksum = 0
    for tensor in unwrapped(model).state_dict().values():
        checksum = zlib.crc32(tensor.float().contiguous().numpy(force=True).data, checksum)
    return checksum


def weights_of(model: nn.Module) -> WeightsRecord | None:
    """Return the record of the weights that a model was last given by a file or by training."""
    origin = _origin(model)
    return None if origin is None else origin.weights


def is_registered(model: nn.Module) -> bool:
    """Tell whether a model has a name to be built by."""
    origin = _origin(model)
    return origin is not None and origin.name is not None


def name_of(model: nn.Module) -> str:
    """Return a model's registered name, or else its class's."""
    origin = _origin(model)
    return origin.name if origin is not None and origin.name else type(unwrapped(model)).__name__


def describe(model: nn.Module) -> dict[str, Any]:
    """Return a registered model's name and arguments, as JSON values from which it can be built again.

    A registered model that is held under an argument's name is described in that argument's place.
    """
    origin = _origin(model)
    if origin is None or origin.name is None:
        raise ValueError(f"{type(model).__name__} has no name to save it under; decorate it with register_model")
    local = getattr(unwrapped(model), "local_arguments", ())
    arguments = {key: value for key, value in origin.arguments.items() if key not in local}
    arguments |= getattr(unwrapped(model), "effective_arguments", {})
    for key, value in arguments.items():
        held = getattr(unwrapped(model), key, None)
        if isinstance(held, nn.Module) and _origin(held) is not None:
            arguments[key] = describe(held)
            continue
        try:
            json.dumps(value)
        except TypeError:
            raise ValueError(
                f"{origin.name}'s argument {key}={value!r} cannot be stored; use numbers, text, lists or dicts"
            ) from None
    return {"model": origin.name, "arguments": arguments}


def local_arguments(model: nn.Module) -> dict[str, Any]:
    """Return the arguments that a model was built with and that files do not store, such as a backbone's path."""
    origin, names = _origin(model), getattr(unwrapped(model), "local_arguments", ())
    return {} if origin is None else {key: value for key, value in origin.arguments.items() if key in names}


def describe_any(model: nn.Module) -> dict[str, Any]:
    """Describe any model. One that is not registered gets its class's name, as `my_net.py:Class` would give it."""
    origin = _origin(model)
    if origin is not None and origin.name:
        return describe(model)
    # Of its arguments, we can know those that it keeps as attributes of the same names.
    kept = {key: vars(unwrapped(model)).get(key) for key in inspect.signature(type(unwrapped(model))).parameters}
    return {"model": name_of(model), "arguments": {k: v for k, v in kept.items() if isinstance(v, int | float | str)}}


def spec_of(model: nn.Module) -> ModelSpec:
    """Return a model's `spec` attribute, or what was declared when it was registered, or else the defaults."""
    own, origin = getattr(unwrapped(model), "spec", None), _origin(model)
    if isinstance(own, ModelSpec):
        return own
    if origin is None:
        return ModelSpec()
    scale = origin.arguments.get("scale")
    takes_scale = origin.spec.scale is None and get_task(origin.spec.task).upsamples and isinstance(scale, int)
    return replace(origin.spec, scale=scale) if takes_scale else origin.spec


def unwrapped(model: nn.Module) -> nn.Module:
    """Return the module inside the wrappers of `torch.compile` and data parallelism."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    compiled = getattr(model, "_orig_mod", None)
    return model if compiled is None else unwrapped(compiled)


def _origin(model: nn.Module) -> _Origin | None:
    return unwrapped(model).__dict__.get(_ATTRIBUTE)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
