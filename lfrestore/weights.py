"""Weights files: safetensors that say which model they belong to and where they came from."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .files import PathLike, as_path, atomic_file

FORMAT_VERSION = 1
SHIPPED_FOLDER = Path(__file__).with_name("pretrained")


@dataclass(frozen=True)
class WeightsRecord:
    """A weights file's metadata. Each field is stored under its own name: text as it is, the rest as JSON."""

    model: str
    arguments: dict[str, Any]
    recipe: dict[str, Any] = field(default_factory=dict)
    training_data: str = ""
    licence: str = ""
    scores: list[dict[str, Any]] = field(default_factory=list)
    format_version: int = FORMAT_VERSION


def write_weights(
    path: PathLike, state: Mapping[str, Tensor], record: WeightsRecord, *, half: bool = False, overwrite: bool = False
) -> None:
    tensors = {}
    for key, tensor in state.items():
        dtype = torch.float16 if half and tensor.is_floating_point() else tensor.dtype
        tensors[key] = tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
        if half and not torch.equal(tensors[key].isfinite(), tensor.isfinite().cpu()):
            raise ValueError(f"{key} does not fit in fp16; save it with half=False")
    metadata = {key: value if isinstance(value, str) else json.dumps(value) for key, value in asdict(record).items()}
    with atomic_file(as_path(path), overwrite) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, metadata))


def check_weights_file(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(f"no weights file at {path}")
    return path


def read_record(path: PathLike) -> WeightsRecord:
    """The metadata of a weights file, without its tensors."""
    path = check_weights_file(as_path(path))
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file ({error})") from None
    if not {"model", "arguments", "format_version"} <= metadata.keys():
        raise ValueError(f"{path} does not say which model it belongs to; write weights with lfrestore.save_model")
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {metadata['format_version']}, and this lfrestore reads up to "
            f"{FORMAT_VERSION}; upgrade lfrestore"
        )
    stored = [entry for entry in fields(WeightsRecord) if entry.name in metadata]
    values: dict[str, Any] = {
        entry.name: metadata[entry.name] if entry.type is str else json.loads(metadata[entry.name]) for entry in stored
    }
    return WeightsRecord(**values)


def read_state(path: PathLike) -> dict[str, Tensor]:
    """The tensors of a file that `read_record` has accepted."""
    return safetensors.torch.load_file(as_path(path))


def check_fit(state: Mapping[str, Tensor], expected: Mapping[str, Tensor], source: PathLike) -> None:
    """A one-line error that names the keys that do not fit."""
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
    return sorted(SHIPPED_FOLDER.glob("*.safetensors"))


def shipped_weights(model: str) -> dict[Path, WeightsRecord]:
    """The files in the package that hold weights for `model`."""
    records = {path: read_record(path) for path in shipped_files()}
    return {path: record for path, record in records.items() if record.model == model}
