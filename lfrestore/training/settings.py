"""The settings of a caller's loss and degradation, by which a run knows whether it is resumed with the same ones."""

import ast
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..degradations import Degradation
from ..registry.metadata import unwrapped
from .objective import own_parameters

_DEEPEST = 8
_WORD = r"[A-Za-z_-]{0,16}\d{0,2}[A-Za-z]?"
_MODULE_INTERNALS = frozenset(vars(nn.Module()))
_LIBRARIES = [*(Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib")), Path(__file__).parents[1]]


class Settings:
    """Read the numbers, text, tensors and code that named `objects` hold, each as text under a name like `loss.weight`.

    The `model` is left out where they refer to it, and so are the parameters that are trained.
    """

    def __init__(self, objects: Mapping[str, object], model: nn.Module) -> None:
        self._objects, self._model = {name: each for name, each in objects.items() if each is not None}, model
        self._settings = self._read()

    def unchanged(self) -> dict[str, str]:
        """Return the settings that still have their first values. The others are state, such as a count of calls."""
        now = self._read()
        self._settings = {name: value for name, value in self._settings.items() if now.get(name) == value}
        return self._settings

    def shareable(self, root: str) -> dict[str, Any]:
        """Return the settings of the object named `root` that are numbers or single words, for a weights file."""
        found = {}
        for name, text in self._settings.items():
            if name.startswith(f"{root}.") and " " not in name:
                with suppress(ValueError, SyntaxError):  # The names of types are no literals.
                    if is_shareable(value := ast.literal_eval(text)):
                        found[name.removeprefix(f"{root}.")] = value
        return found

    def _read(self) -> dict[str, str]:
        seen: dict[int, object] = {id(part): part for part in (*self._model.modules(), *self._model.parameters())}
        seen |= {id(weight): weight for each in self._objects.values() for weight in own_parameters(each, self._model)}
        return {
            key: text for name, each in self._objects.items() for key, text in _describe(each, name, set(), seen, 0)
        }


def is_shareable(value: object) -> bool:
    """Tell whether a setting may go into a file that is passed around. Longer text could be a path or a password."""
    if isinstance(value, list | tuple):
        return all(map(is_shareable, value))
    return isinstance(value, int | float | None) or (isinstance(value, str) and bool(re.fullmatch(_WORD, value)))


def _describe(value: Any, name: str, used: set[str], seen: dict[int, object], depth: int) -> Iterator[tuple[str, str]]:
    """Yield the name and text of `value` and of what it holds. `used` has the words in the code that refers to it."""
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, nn.Module):
        value = unwrapped(value)
    elif isinstance(value, FunctionType) and not _own_code(value):
        value = inspect.unwrap(value)  # What `torch.compile` adds is no setting.
    if isinstance(value, Number | str | Enum | None):
        yield name, repr(float(value) if type(value) is int and abs(value) < 2**53 else value)
    elif id(value) in seen or depth > _DEEPEST or isinstance(value, ModuleType | type):
        return
    elif isinstance(value, Tensor | np.ndarray):
        yield name, _describe_array(value)
    else:
        seen[id(value)] = value  # Held, so that no other object takes its id.
        yield name, f"{len(value)} items" if isinstance(value, list | tuple) else _name_of(value)
        codes = _own_code(value)
        used = used | {word for code in codes for word in (*code.co_names, *code.co_consts) if isinstance(word, str)}
        parts = dict(_parts(value, used))
        if codes and isinstance(value, FunctionType):
            constants = [c for code in codes for c in code.co_consts if isinstance(c, Number | str | tuple)]
            yield f"{name} constants", repr([constant for constant in constants if constant != value.__doc__])
            yield f"{name} names", repr([code.co_names for code in codes])
            # Bytecode differs between versions of Python, and only names that both starts have are compared.
            yield f"{name} code ({sys.implementation.cache_tag})", _digest(b"".join(code.co_code for code in codes))
            words = [word for code in codes for word in code.co_names]
            parts |= {word: value.__globals__[word] for word in words if word in value.__globals__}
        for key, part in parts.items():
            yield from _describe(part, f"{name}.{key}", used, seen, depth + 1)


def _parts(value: Any, used: set[str]) -> Mapping[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Mapping):  # A script's whole configuration also has entries that the loss never reads.
        return {key: value[key] for key in value if key in used} or value
    if isinstance(value, partial):
        return {**_defaults(value), **value.keywords, "function": value.func, "arguments": value.args}
    if inspect.ismethod(value):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, FunctionType):
        return {**_defaults(value), **dict(_closure(value))}
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, nn.Module):
        own = {key: part for key, part in attributes.items() if key not in _MODULE_INTERNALS}
        held = [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False), *value.named_children()]
        return own | dict(held) | {"forward": inspect.getattr_static(value, "forward")}
    if isinstance(value, Degradation):
        return {key: part for key, part in attributes.items() if key != "scale"} | {"apply": type(value).apply}
    if callable(value) and not inspect.isroutine(value):
        return attributes | {"__call__": type(value).__call__}
    return {key: part for key, part in attributes.items() if key in used}


def _name_of(value: object) -> str:
    return value.__name__ if inspect.isroutine(value) else type(value).__name__


def _own_code(value: Any) -> list[CodeType]:
    """Find the code that calling `value` runs, unless it is a library's, which an upgrade may change."""
    function = value.func if isinstance(value, partial) else value
    if isinstance(function, nn.Module):
        function = function.forward
    elif callable(function) and not inspect.isroutine(function):
        function = type(function).__call__
    code = getattr(function, "__code__", None) if inspect.isroutine(function) else None
    if code is None or any(Path(code.co_filename).is_relative_to(folder) for folder in _LIBRARIES):
        return []
    return list(_nested(code))


def _closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A variable that has no value yet.
            yield name, cell.cell_contents


def _defaults(function: Any) -> dict[str, Any]:
    plain = function.func if isinstance(function, partial) else function
    if not isinstance(plain, FunctionType):
        return {}
    return {key: each.default for key, each in inspect.signature(plain).parameters.items()}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _describe_array(array: Tensor | np.ndarray) -> str:
    if isinstance(array, Tensor):
        array = (array.float() if array.dtype == torch.bfloat16 else array).to_dense().numpy(force=True)
    return repr(array.tolist()) if array.size <= 8 else f"an array of {array.shape}, {_digest(array.tobytes())}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
