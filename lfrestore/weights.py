"""Weights files: safetensors that say which model they belong to and where they came from."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .utils.paths import PathLike, as_path, atomic_file
from .utils.untrusted import is_description

FORMAT_VERSION = 1
_DEEPEST_ARGUMENT = 32
SHIPPED_FOLDER = Path(__file__).with_name("pretrained")


@dataclass(frozen=True)
class WeightsRecord:
    """Describe a weights file: its model, and how it was trained.

    Each field is stored in the file's metadata under its own name: text as it is, the rest as JSON.
    `precision_loss` has, for each precision measured, the most that it moved a scene's PSNR from fp32's, in dB.
    A key such as "bf16 with scale=1" holds the same for another value of one of the model's free arguments.
    `training_time` has the `seconds` that training took on each `device`, with its `processes` and `threads`.
    """

    model: str
    arguments: dict[str, Any]
    recipe: dict[str, Any] = field(default_factory=dict)
    training_data: str = ""
    licence: str = ""
    scores: list[dict[str, Any]] = field(default_factory=list)
    format_version: int = FORMAT_VERSION
    precision_loss: dict[str, float] = field(default_factory=dict)
    training_time: list[dict[str, Any]] = field(default_factory=list)


def write_weights(
    path: PathLike, state: Mapping[str, Tensor], record: WeightsRecord, *, half: bool = False, overwrite: bool = False
) -> None:
    """Write a state dict and its `record` as a safetensors file, in fp16 if `half`."""
    tensors = {}
    for key, tensor in state.items():
        dtype = torch.float16 if half and tensor.is_floating_point() else tensor.dtype
        tensors[key] = tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
        if half and not torch.equal(tensors[key].isfinite(), tensor.isfinite().cpu()):
            raise ValueError(f"{key} does not fit in fp16; save it with half=False")
    with atomic_file(as_path(path), overwrite) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, record_metadata(record)))


def record_metadata(record: WeightsRecord) -> dict[str, str]:
    """Turn a record into the text that a file stores."""
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in asdict(record).items()}


def check_weights_file(path: Path) -> Path:
    """Return `path`, or raise `FileNotFoundError` if no file is there."""
    if not path.is_file():
        raise FileNotFoundError(f"no weights file at {path}")
    return path


def read_record(path: PathLike) -> WeightsRecord:
    """Read the metadata of a weights file, without its tensors.

    Raises:
        FileNotFoundError: there is no such file.
        ValueError: the file is damaged, has no record, or was written by a newer lfrestore.

    Example:
        >>> read_record(SHIPPED_FOLDER / "oht_t_x4.safetensors").model
        'oht_t'
    """
    if (record := find_record(path)) is None:
        raise ValueError(f"{path} does not say which model it belongs to; write weights with lfrestore.save_model")
    return record


def find_record(path: PathLike) -> WeightsRecord | None:
    """Read the metadata of a safetensors file, or return None for a plain state dict."""
    path = check_weights_file(as_path(path))
    try:
        with safetensors.safe_open(path, "pt") as file:
            return parse_record(file.metadata() or {}, path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file ({error})") from None


def parse_record(metadata: Mapping[str, str], path: Path) -> WeightsRecord | None:
    """Check and parse the `metadata` of the file at `path`. Return None if it is not a record of ours."""
    if not {"model", "arguments", "format_version"} <= metadata.keys():
        return None
    version = _field(path, "format_version", metadata["format_version"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this lfrestore reads up to {FORMAT_VERSION}; upgrade lfrestore"
        )
    stored = [entry for entry in fields(WeightsRecord) if entry.name in metadata]
    values: dict[str, Any] = {
        entry.name: metadata[entry.name] if entry.type is str else _field(path, entry.name, metadata[entry.name])
        for entry in stored
    }
    return WeightsRecord(**values)


def _is_argument(value: Any, depth: int = 0) -> bool:
    if is_description(value) and not (isinstance(value["model"], str) and isinstance(value["arguments"], dict)):
        return False
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < _DEEPEST_ARGUMENT and all(_is_argument(each, depth + 1) for each in inner)


_OBJECTS = "a list of objects", lambda x: isinstance(x, list) and all(isinstance(each, dict) for each in x)
_SHAPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "format_version": ("a whole number from 1", lambda x: type(x) is int and x >= 1),
    "arguments": ("an object of values and models", lambda x: isinstance(x, dict) and _is_argument([*x.values()])),
    "recipe": ("an object", lambda x: isinstance(x, dict)),
    "scores": _OBJECTS,
    "training_time": _OBJECTS,
    "precision_loss": (
        "an object of numbers",
        lambda x: isinstance(x, dict) and all(type(each) in (int, float) for each in x.values()),
    ),
}


def _field(path: Path, name: str, text: str) -> Any:
    """Parse one of a record's JSON fields, and check its shape."""
    expected, fits = _SHAPES[name]
    with suppress(ValueError, RecursionError):
        if fits(value := json.loads(text)):
            return value
    raise ValueError(f"{path} has a damaged record: expected {name} as {expected} in JSON, got {text!r:.80}")


def read_state(path: PathLike) -> dict[str, Tensor]:
    """Read the tensors of a safetensors file."""
    return safetensors.torch.load_file(as_path(path))


def check_fit(state: Mapping[str, Tensor], expected: Mapping[str, Tensor], source: PathLike) -> None:
    """Raise a one-line `ValueError` that names the tensors of `state` that do not fit the `expected` ones."""
    faults = {
        "missing": [key for key in expected if key not in state],
        "unexpected": [key for key in state if key not in expected],
        "of another shape": [key for key in expected if key in state and state[key].shape != expected[key].shape],
    }
    described = [
        f"{len(keys)} {fault} ({', '.join(keys[:3])}{', ...' if len(keys) > 3 else ''})"
        for fault, keys in faults.items()
        if keys
    ]
    if described:
        raise ValueError(f"the tensors of {source} do not fit the model: {'; '.join(described)}")


def shipped_files() -> list[Path]:
    """List the weights files in the package."""
    return sorted(SHIPPED_FOLDER.glob("*.safetensors"))


def shipped_weights(model: str) -> dict[Path, WeightsRecord]:
    """Find the files in the package that hold weights for `model`, each with its record."""
    records = {path: read_record(path) for path in shipped_files()}
    return {path: record for path, record in records.items() if record.model == model}
