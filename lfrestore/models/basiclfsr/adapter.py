"""An adapter that runs a network written for BasicLFSR or BasicLFSR-plus as an lfrestore model."""

import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn

from ...checkpoints import CheckpointFormat, Key, arguments_in_name
from ...ops import from_mosaic, to_mosaic
from ...registry.spec import BASICLFSR_MARGIN, BASICLFSR_PATCH, ModelSpec
from ...utils.memory import is_out_of_memory


class BasicLFSRAdapter(nn.Module):
    """Feeds `module.get_model(args)` a luma mosaic or, if it is written for BasicLFSR-plus, RGB (B, C, U, V, H, W).

    Such networks let views bleed into each other at their borders, build masks that grow with the square of the
    frame, or take one size only. So they see BasicLFSR's patches, and never a whole frame.
    """

    checkpoint_format = CheckpointFormat(
        lambda model: [Key(name, f"network.{name}") for name in model.network.state_dict()],
        lambda _, name: arguments_in_name(name),
    )

    def __init__(self, module: ModuleType, args: Namespace, source: Path) -> None:
        super().__init__()
        self.source, self.grid = source, (args.angRes_in, args.angRes_in)
        self.network = module.get_model(args)
        if hasattr(module, "weights_init"):
            self.network.apply(module.weights_init)
        # In a list, so that a loss's own weights are neither saved nor trained.
        self.losses = [module.get_loss(args)] if hasattr(module, "get_loss") else []
        self.takes_rgb = getattr(args, "task", None) == "SSR" or self._is_basiclfsr_plus()
        self.spec = ModelSpec(
            scale=args.scale_factor,
            color="rgb" if self.takes_rgb else "luma",
            grid=self.grid,
            tile_margin=BASICLFSR_MARGIN,
            patch=BASICLFSR_PATCH,
        )

    def forward(self, x: Tensor) -> Tensor:
        self.spec.check_grid(x.shape[1:3])
        with errors_of(self.source):
            output = self._call(x)
            y = output["SR"] if isinstance(output, dict) else output
            return rearrange(y, "b c u v h w -> b u v c h w") if self.takes_rgb else from_mosaic(y, self.grid)

    def training_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """Compute the file's own `get_loss`, or else L1."""
        if not self.losses:
            return (self(batch[0]) - batch[1]).abs().mean()
        with errors_of(self.source):
            loss, output, truth = self.losses[0].to(batch[1].device), self._call(batch[0]), self._packed(batch[1])
            if isinstance(output, Tensor):
                # EPIT's loss expects the dict of BasicLFSR-plus, which its network does not return.
                with suppress(AttributeError, TypeError, KeyError):
                    return loss({"SR": output}, truth, self._info())
            return loss(output, truth, self._info())

    def _call(self, x: Tensor) -> Any:
        return self.network(self._packed(x), self._info())

    def _packed(self, x: Tensor) -> Tensor:
        return (rearrange(x, "b u v c h w -> b c u v h w") if self.takes_rgb else to_mosaic(x)).contiguous()

    def _info(self) -> list[int] | None:
        return None if self.takes_rgb else list(self.grid)

    @torch.no_grad()
    def _is_basiclfsr_plus(self) -> bool:
        """Tell whether the network is for BasicLFSR-plus, by trying it. One for mosaics fails at once."""
        try:
            output = self.network.eval()(torch.zeros(1, 3, *self.grid, BASICLFSR_PATCH, BASICLFSR_PATCH), None)
        except Exception:
            return False
        finally:
            self.network.train()
        return isinstance(output, dict) and "SR" in output


@contextmanager
def errors_of(source: Path) -> Iterator[None]:
    """Turn a failure in a user's file into one line that says where it was. Python still chains the traceback."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename).is_relative_to(source.parent)]
        if is_out_of_memory(error):
            raise
        if isinstance(error, ValueError) and (not theirs or isinstance(error.__cause__, ModuleNotFoundError)):
            raise
        place = f"{theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else source
        cause = str(error).strip().partition("\n")[0]
        needs_cuda = "CUDA" in cause or "NVIDIA" in cause
        advice = "; this model is written for CUDA alone" if needs_cuda and not torch.cuda.is_available() else ""
        raise ValueError(f"{place}: {type(error).__name__}: {cause[:200]}{advice}") from error
