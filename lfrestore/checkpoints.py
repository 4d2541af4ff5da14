"""Reading weights from any file, and mapping the tensors of other programs' checkpoints to a model of ours."""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn

from .utils.paths import PathLike, as_path
from .weights import WeightsRecord, check_fit, check_weights_file, find_record, parse_record, read_state

State = Mapping[str, Tensor]

_SUFFIXES = (".pth", ".pt", ".tar", ".ckpt")
_STATE_KEYS = ("state_dict", "model_state_dict", "model", "params")


@dataclass(frozen=True)
class Key:
    """Map one tensor: its name in their model and in ours, and the einops pattern that turns theirs into ours."""

    theirs: str
    ours: str
    pattern: str = "... -> ..."
    lengths: Mapping[str, int] = field(default_factory=dict)

    def to_ours(self, tensor: Tensor) -> Tensor:
        """Rearrange their tensor into our shape."""
        return rearrange(tensor, self.pattern, **self.lengths)

    def to_theirs(self, tensor: Tensor) -> Tensor:
        """Rearrange our tensor into their shape."""
        return rearrange(tensor, " -> ".join(self.pattern.split(" -> ")[::-1]), **self.lengths)


@dataclass(frozen=True)
class CheckpointFormat:
    """Set on a model's class as `checkpoint_format`, so that it takes a foreign program's checkpoints.

    Attributes:
        keys: every tensor of a model.
        arguments: those that a checkpoint's tensors and file name show it to have been made with.
        signature_key: text in the keys of this network alone, by which its checkpoints are recognised.
    """

    keys: Callable[[Any], Iterable[Key]]
    arguments: Callable[[State, str], dict[str, Any]]
    signature_key: str | None = None

    def recognises(self, state: State) -> bool:
        """Tell whether `state` is a checkpoint of this network."""
        return self.signature_key is not None and any(self.signature_key in key for key in state)


class StoredWeights(NamedTuple):
    """Hold a file's tensors, and its record if lfrestore wrote it."""

    state: dict[str, Tensor]
    record: WeightsRecord | None


def is_checkpoint(path: PathLike) -> bool:
    """Tell by its suffix whether a file is one that `torch.save` wrote."""
    return Path(path).suffix.lower() in _SUFFIXES


def read_weights(path: PathLike) -> StoredWeights:
    """Read a safetensors file, a training run's `checkpoint.pt`, or any `torch.save` file that holds a state dict.

    No code in the file is run. A run's checkpoint gives the weights of its `last.safetensors`: the moving average, if
    the run keeps one.

    Raises:
        FileNotFoundError: there is no such file.
        ValueError: it is damaged, or holds something other than tensors.
    """
    path = check_weights_file(as_path(path))
    content: Any
    if is_checkpoint(path):
        content, record = _unpickle(path), None
    else:
        record, content = find_record(path), read_state(path)
    if isinstance(content, Mapping) and isinstance(run := content.get("learner"), Mapping):
        content, record = run.get("average") or run.get("model"), _record_of_run(content, path)
    elif record is not None:
        return StoredWeights(content, record)
    elif isinstance(content, Mapping):
        content = next((content[key] for key in _STATE_KEYS if isinstance(content.get(key), Mapping)), content)
    if not isinstance(content, Mapping) or not content or not all(isinstance(x, Tensor) for x in content.values()):
        raise ValueError(f"{path} holds no state dict, either bare or under one of {', '.join(_STATE_KEYS)}")
    if record is None:  # Data parallelism and torch.compile put these before every name.
        content = {re.sub(r"^(module\.|_orig_mod\.)+", "", str(key)): tensor for key, tensor in content.items()}
    return StoredWeights(dict(content), record)


def _record_of_run(checkpoint: Mapping[str, Any], path: Path) -> WeightsRecord | None:
    try:
        if "record" in checkpoint:
            return parse_record({key: str(text) for key, text in checkpoint["record"].items()}, path)
        # An earlier checkpoint has the recipe alone, which may name its model by a file.
        recipe = checkpoint["recipe"]
        name = recipe["model"].rpartition(".py:")[2]
        metadata = {"model": name, "arguments": json.dumps(recipe["arguments"]), "format_version": "1"}
    except (AttributeError, KeyError, TypeError):
        raise ValueError(f"{path} is a damaged checkpoint: it does not describe its model") from None
    return None if re.search(r"\.py$|[/\\]", name) else parse_record(metadata, path)


def _unpickle(path: Path) -> Any:
    try:
        return torch.load(path, "cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # A broken pickle raises anything.
        pickled = re.search(r"GLOBAL ([\w.]+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        if pickled:
            raise ValueError(
                f"{path} holds a Python object, {pickled[1]}, and loading one can run code; "
                "save the tensors alone, with torch.save(model.state_dict(), path)"
            ) from None
        raise ValueError(f"{path} is damaged, cut short, or not a PyTorch checkpoint") from None


def foreign_state(model: nn.Module) -> dict[str, Tensor]:
    """Return a model's tensors under the foreign program's names and in its shapes."""
    state = model.state_dict()
    return {key.theirs: key.to_theirs(state[key.ours]) for key in _keys(model)}


def load_checkpoint(model: nn.Module, state: State, source: PathLike) -> None:
    """Load every tensor or none. An error names the keys as the file has them."""
    if state.keys() == model.state_dict().keys():  # Saved from this very model, with torch.save.
        check_fit(state, model.state_dict(), source)
        model.load_state_dict(state)
        return
    check_fit(state, foreign_state(model), source)
    model.load_state_dict({key.ours: key.to_ours(state[key.theirs]) for key in _keys(model)})


def arguments_in_name(name: str) -> dict[str, Any]:
    """Read the grid and scale from a file name such as BasicLFSR's `LFT_5x5_4x_epoch_50_model.pth`."""
    grid, scale = (
        re.search(r"_([1-9]\d?)x\1(?![^_.])", name),
        re.search(r"[_.-](?:([2-8])x(?:SR)?|[xX]([2-8]))(?![^_.-])", name),
    )
    return ({"grid": [int(grid[1])] * 2} if grid else {}) | ({"scale": int(scale[1] or scale[2])} if scale else {})


def _keys(model: nn.Module) -> Iterable[Key]:
    declared = getattr(model, "checkpoint_format", None)
    return [Key(name, name) for name in model.state_dict()] if declared is None else declared.keys(model)
