"""What the kernels' launchers share."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...utils.devices import tf32_convolutions
from ..tensors import tf32_matmuls

# For ops that call `constants`: a table that is kept must not be made in a CUDA graph's memory.
KEEPS_TABLES = (torch.Tag.cudagraph_unsafe,)


def launch(kernel: Any, programs: int, first: Tensor, /, *args: Any, **options: Any) -> None:
    """Run `kernel` on the device of its first argument, which need not be the current one."""
    options.setdefault("num_warps", 2 * first.element_size())  # On four warps, float32 blocks spill their registers.
    with torch.cuda.device_of(first):
        kernel[(programs,)](first, *args, **options)


def register_backward(op: Any, backward: Callable[..., tuple[Any, ...]], save: Callable[..., None]) -> None:
    """Give a custom op its backward pass, which is skipped when `with_higher_derivatives` sends it no gradient."""

    def setup(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.set_materialize_grads(False)
        save(ctx, inputs, output)

    def unless_skipped(ctx: Any, grad: Any, *others: Any) -> tuple[Any, ...]:
        if (grad[0] if isinstance(grad, list) else grad) is None:
            return (None,) * len(ctx.needs_input_grad)
        return backward(ctx, grad, *others)

    op.register_autograd(unless_skipped, setup_context=setup)


@functools.cache  # For good, since a CUDA graph may still read a table.
def constants(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return a small table for a kernel to read. It is cached, since a copy to the GPU makes Python wait."""
    return torch.tensor(values, dtype=dtype, device=device)


def blocks(length: int, block: int) -> int:
    return -(-length // block)


def block_size(length: int, largest: int = 2**16, smallest: int = 16) -> int:
    """Return the power of two that covers `length`, within bounds. `tl.dot` needs 16 at least."""
    return max(smallest, min(largest, 1 << (length - 1).bit_length()))


def gradient_share(pixels: int, tiles: int, block: int, programs: int) -> int:
    """Return how many pixels one program sums, for a weight's gradient that is cut into `tiles`.

    `programs` should fill a large GPU, and be few enough that their partial sums stay small.
    """
    return block_size(blocks(pixels * tiles, programs), smallest=2 * block)


@functools.cache
def multiprocessors(device: torch.device) -> int:
    """Count a GPU's multiprocessors. The interpreter gets a few, so that it too divides the work."""
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 3


def dot_precision(x: Tensor, matmul: bool = False) -> str:
    """Follow the TF32 switch that the definition follows. Three TF32 products are as exact as one in float32."""
    if x.dtype != torch.float32:
        return "tf32"
    return "tf32" if (tf32_matmuls() if matmul else tf32_convolutions()) else "tf32x3"
