"""Limits on building a model from the arguments in a weights file, which may have come from anyone."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn}
# A model may hold tensors that it does not store, and it builds those stored in 16 bits in 32, some of them twice.
_SPARE_BYTES, _BYTES_PER_STORED_BYTE = 2**29, 8
_BYTES_PER_TENSOR = 2**14  # So that millions of tiny layers are refused too.
_ADVICE = "if you trust the file, pass its arguments yourself, to create_model(name, weights=..., **arguments)"


@dataclass
class _Budget:
    bytes_left: int


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


class _CountAllocations(TorchFunctionMode):
    """Counts the bytes that layers allocate. Not every model can be built on the meta device to learn its size."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and (budget := _budget.get()) is not None:
            shape = kwargs.get("size", args[0] if args and isinstance(args[0], tuple | list) else args)
            budget.bytes_left -= 4 * abs(math.prod(map(int, shape))) + _BYTES_PER_TENSOR
            if budget.bytes_left < 0:
                raise ValueError(f"its arguments ask for far larger tensors than it holds; {_ADVICE}")
        return func(*args, **kwargs)


@contextmanager
def restricted(source: Path | None) -> Iterator[None]:
    """Refuse, in this thread, to run model files or to allocate much more than `source` holds. None lifts that."""
    budget = None if source is None else _Budget(_SPARE_BYTES + _BYTES_PER_STORED_BYTE * source.stat().st_size)
    token = _budget.set(budget)
    try:
        with _CountAllocations():
            yield
    finally:
        _budget.reset(token)


def check_may_run(model_file: str) -> None:
    """Raise if a weights file's arguments have led to a Python file."""
    if _budget.get() is not None:
        raise ValueError(f"it names the Python file {model_file!r}, and nothing that weights name is run")


def is_description(value: Any) -> bool:
    """Tell whether a stored argument describes a model, by its name and its own arguments."""
    return isinstance(value, dict) and value.keys() == {"model", "arguments"}


def with_callers_backbone(
    build: Callable[..., Any], stored: dict[str, Any], backbone: Any, nested: bool
) -> dict[str, Any]:
    """Return `stored` with the caller's `backbone`. Refuse a hub name or a folder that only the file has chosen."""
    parameter = inspect.signature(build).parameters.get("backbone")
    default = None if parameter is None else parameter.default
    named = stored.get("backbone", default)
    if not isinstance(named, str | list | dict) or is_description(named):
        return stored
    if backbone is not None:
        return stored | {"backbone": backbone}
    if named != default or nested:
        raise ValueError(
            f"it asks for the backbone {named!r}, and nothing that weights name is fetched; "
            "if you trust that one, pass it as backbone= (--backbone)"
        )
    return stored


def with_declared_types(build: Callable[..., Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Convert JSON values to the types that `build` is annotated with, or refuse them."""
    import pydantic

    parameters, converted = inspect.signature(build).parameters, dict(stored)
    for key in stored.keys() & parameters.keys():
        adapter = pydantic.TypeAdapter(parameters[key].annotation, config={"arbitrary_types_allowed": True})
        try:
            converted[key] = adapter.validate_python(stored[key])
        except pydantic.ValidationError as error:
            raise ValueError(f"{key}={stored[key]!r:.80} is wrong: {error.errors()[0]['msg']}") from None
    return converted
