"""Compile every kernel for one GPU architecture, with no GPU: `python tests/build_kernels.py 90`.

The ops run on the CPU with each launch replaced by a compilation, so the options are those that a GPU would get.
Each line gives a kernel's name, its shared memory in bytes, and whether it uses matrix instructions.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lfrestore.ops.kernels import attention, conv, warp

POINTERS = {torch.float32: "*fp32", torch.float16: "*fp16", torch.bfloat16: "*bf16"}


def build(kernel, programs, *args, **options):
    values = dict(zip(kernel.arg_names, args, strict=False)) | options
    signature, constants, aligned = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        value = values.pop(parameter.name)
        if parameter.is_constexpr or value is None:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        elif isinstance(value, torch.Tensor):
            signature[parameter.name], aligned[(index,)] = POINTERS[value.dtype], [["tt.divisibility", 16]]
        else:
            signature[parameter.name] = "fp32" if isinstance(value, float) else "i32"
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    binary = triton.compile(ASTSource(kernel, signature, constants, aligned), target, values)
    print(kernel.__name__, binary.metadata.shared, "mma" in binary.asm["ptx"])
    return binary


def run_every_kernel(dtype, channels):
    x = torch.zeros(1, 5, 5, channels, 8, 8, dtype=dtype, requires_grad=True)
    weight = torch.zeros(channels, channels, 3, 3, requires_grad=True)
    views = x.movedim(3, -1).reshape(1, 25, 64, channels)
    for y in (
        conv.fused_plane_conv(x, weight, "uh", weight[0, :, 0, 0], [1, 1], 1.0, x),
        attention.fused_view_mixing(views, torch.zeros(1, 25, 25), weight[..., 0, 0]),
        warp.fused_warp(x[:, :, :, :3], torch.zeros(1, 8, 8), False, False),
        warp.fused_warp(x[:, :, :, :1], torch.zeros(1, 8, 8), True, True),
    ):
        y.sum().backward()


if __name__ == "__main__":
    attention.launch = conv.launch = warp.launch = build
    torch.backends.cudnn.allow_tf32 = False  # Exact float32 takes the most shared memory.
    for dtype, channels in [(torch.float16, 64), (torch.bfloat16, 56), (torch.float32, 67)]:
        run_every_kernel(dtype, channels)
