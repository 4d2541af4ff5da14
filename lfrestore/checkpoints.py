"""Other programs' `.pth` files, and how their tensors map to a model of ours."""

import pickle
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn

from .utils.paths import PathLike, as_path
from .weights import check_fit, check_weights_file

State = Mapping[str, Tensor]

_SUFFIXES = (".pth", ".pt", ".tar", ".ckpt")
_STATE_KEYS = ("state_dict", "model_state_dict", "model", "params")


@dataclass(frozen=True)
class Key:
    """One tensor's name in their model and in ours, and the einops pattern that turns theirs into ours."""

    theirs: str
    ours: str
    pattern: str = "... -> ..."
    lengths: Mapping[str, int] = field(default_factory=dict)

    def to_ours(self, tensor: Tensor) -> Tensor:
        return rearrange(tensor, self.pattern, **self.lengths)

    def to_theirs(self, tensor: Tensor) -> Tensor:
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
        return self.signature_key is not None and any(self.signature_key in key for key in state)


def is_checkpoint(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _SUFFIXES


def read_checkpoint(path: PathLike) -> dict[str, Tensor]:
    """The tensors of a file that holds a state dict, bare or in a dict. No code in the file is run."""
    path = check_weights_file(as_path(path))
    try:
        content = torch.load(path, "cpu", weights_only=True)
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
    if isinstance(content, Mapping):
        content = next((content[key] for key in _STATE_KEYS if isinstance(content.get(key), Mapping)), content)
    if not isinstance(content, Mapping) or not content or not all(isinstance(x, Tensor) for x in content.values()):
        raise ValueError(f"{path} holds no state dict, either bare or under one of {', '.join(_STATE_KEYS)}")
    # Data parallelism and torch.compile put these before every name.
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", str(key)): tensor for key, tensor in content.items()}


def foreign_state(model: nn.Module) -> dict[str, Tensor]:
    """A model's tensors under the foreign program's names and in its shapes."""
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
    """The grid and scale in a file name such as BasicLFSR's `LFT_5x5_4x_epoch_50_model.pth`."""
    grid, scale = (
        re.search(r"_([1-9]\d?)x\1(?![^_.])", name),
        re.search(r"[_.-](?:([2-8])x(?:SR)?|[xX]([2-8]))(?![^_.-])", name),
    )
    return ({"grid": [int(grid[1])] * 2} if grid else {}) | ({"scale": int(scale[1] or scale[2])} if scale else {})


def _keys(model: nn.Module) -> Iterable[Key]:
    declared = getattr(model, "checkpoint_format", None)
    return [Key(name, name) for name in model.state_dict()] if declared is None else declared.keys(model)
