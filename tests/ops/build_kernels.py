"""Compile every kernel for one GPU architecture, with no GPU: `python tests/ops/build_kernels.py 90`.

The ops run on the CPU with each launch replaced by a compilation, so the options are those that a GPU would get.
Each line gives a kernel's name, its shared memory in bytes, whether it uses matrix instructions, its registers, the
bytes that they spill, and its type.
"""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lfrestore import ops
from lfrestore.ops.kernels import attention, conv, cost, patterns, reconstruction, sliding, warp, windows

POINTERS = {torch.float32: "*fp32", torch.float16: "*fp16", torch.bfloat16: "*bf16", torch.int32: "*i32"}


def build(kernel, *args, **options):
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
            if isinstance(value, int) and value % 16 == 0 and not parameter.do_not_specialize:
                aligned[(index,)] = [["tt.divisibility", 16]]
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    binary = triton.compile(ASTSource(kernel, signature, constants, aligned), target, values)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(binary.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, spilled = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    print(kernel.__name__, binary.metadata.shared, "mma" in binary.asm["ptx"], registers, spilled, args[0].dtype)
    return binary


def run_every_kernel(dtype, channels):
    x = torch.zeros(1, 5, 5, channels, 8, 8, dtype=dtype, requires_grad=True)
    weight = torch.zeros(channels, channels, 3, 3, requires_grad=True)
    views = x.movedim(3, -1).reshape(1, 25, 64, channels)
    layer = ops.MultiPatternConv(channels)
    tokens = torch.zeros(1, 32, 5, 128 if channels == 64 else 512, dtype=dtype, requires_grad=True)
    for y in (
        conv.fused_plane_conv(x, weight, "uh", weight[0, :, 0, 0], [1, 1], 1.0, x),
        conv.fused_plane_conv(x, weight[..., 0], "u", None, [1], 0.2, None),
        conv.fused_plane_conv(x, weight.new_zeros(128, channels, 3), "v", None, [1], 1.0, None),
        attention.fused_view_mixing(views, torch.zeros(1, 25, 25), weight[..., 0, 0]),
        warp.fused_warp(x[:, :, :, :3], torch.zeros(1, 8, 8), False, False),
        warp.fused_warp(x[:, :, :, :1], torch.zeros(1, 8, 8), True, True),
        cost.fused_costs(x.new_zeros(1, 9, 9, 2, 8, 8), torch.zeros(2, 64, 9, 9, requires_grad=True), None, [1.0]),
        cost.fused_costs(
            x[:, :, :, :8], torch.zeros(8, 16, 5, 5), x[:, :, :, :1], [-1.0, 0.0 if channels == 64 else 0.5]
        ),
        patterns.fused_patterns(x, [*layer.planes, layer.across], layer.reduction.weight),
        reconstruction.fused_two_layers(views[0, 0], torch.zeros(1024, channels), torch.zeros(1024, 36), 0.2),
        windows.fused_attention(tokens, tokens, tokens, [1, 2], 8, (11, None)),
    ):
        y.sum().backward()


if __name__ == "__main__":
    triton.JITFunction.__getitem__ = lambda kernel, programs: partial(build, kernel)
    torch.backends.cudnn.allow_tf32 = False  # Exact float32 takes the most shared memory.
    if sys.argv[1] != "90":
        sliding.fits = lambda *_: False
    for dtype, channels in [(torch.float16, 64), (torch.bfloat16, 56), (torch.float32, 67)]:
        run_every_kernel(dtype, channels)
