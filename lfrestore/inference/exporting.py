"""Exporting a model, with its colour conversion, for use without lfrestore."""

import torch
from torch import Tensor, nn

from ..registry.metadata import spec_of
from ..tasks import get_task
from ..utils.memory import CPU
from ..utils.paths import PathLike, as_path, atomic_file, check_writable
from .color import from_model, to_model
from .tiled_runner import eval_mode

_FORMATS = (".onnx", ".pt2")
_EXAMPLE_SIZE = (23, 29)  # Unlike any other length, so that no axis is mistaken for another.


class _OnRGB(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.spec = model, spec_of(model)
        self.outputs_views = get_task(self.spec.task).outputs_views

    def forward(self, views: Tensor) -> Tensor:
        output = self.spec.run(self.model, to_model(views, self.spec))
        return from_model(output, views, self.spec).clamp(0, 1) if self.outputs_views else output


def export(
    model: nn.Module, path: PathLike | None = None, *, views: tuple[int, int] | None = None, overwrite: bool = False
) -> torch.export.ExportedProgram:
    """Export a model that maps (1, U, V, 3, H, W) RGB in [0, 1] to the same, for any H and W.

    The export converts colours as `restore` does. It does not cut tiles, or correct the order or exposure of the views.

    Args:
        model: a module, which is left on the device and in the mode that it came in.
        path: an `.onnx` file, which needs the onnxscript package, or a `.pt2` file for `torch.export.load`.
        views: the grid (U, V), which is fixed. By default the model's own, or else 5x5.
        overwrite: replace the file if it exists.

    Returns:
        The program, for the CPU. Call its `module()`.

    Raises:
        ValueError: the path has another suffix, or the model does not take this grid.

    Example:
        >>> from lfrestore import create_model
        >>> program = export(create_model("bicubic", scale=2), views=(3, 3))
        >>> program.module()(torch.rand(1, 3, 3, 3, 8, 6)).shape
        torch.Size([1, 3, 3, 3, 16, 12])
    """
    target = None if path is None else as_path(path)
    if target is not None:
        if target.suffix not in _FORMATS:
            raise ValueError(f"expected a file name that ends in {' or '.join(_FORMATS)}, got {target}")
        check_writable(target, overwrite)
    wrapped = _OnRGB(model)
    grid = views or wrapped.spec.grid or (5, 5)
    wrapped.spec.check_grid(grid)
    example, free = torch.zeros(1, *grid, 3, *_EXAMPLE_SIZE), torch.export.Dim.DYNAMIC
    with eval_mode(wrapped, CPU), torch.no_grad():
        program = torch.export.export(wrapped, (example,), dynamic_shapes=({4: free, 5: free},))
        if target is not None:
            with atomic_file(target, overwrite) as temporary:
                if target.suffix == ".pt2":
                    torch.export.save(program, temporary)
                else:
                    torch.onnx.export(
                        program, (), temporary, output_names=["restored"], external_data=False, verbose=False
                    )
    return program
