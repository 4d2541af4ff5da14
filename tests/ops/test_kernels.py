"""Each kernel against its plain definition in float64: on the GPU if there is one, else in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lfrestore import ops

pytest.importorskip("triton")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
DTYPES = [torch.float32, torch.float16, pytest.param(torch.bfloat16, marks=needs_gpu)]
TOLERANCE = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}
PLANES = ["hw", "uv", "uh", "vw", "uw", "vh"]


@pytest.fixture(autouse=True)
def _strict_numerics(monkeypatch):
    """No TF32, and fresh buffers full of NaN, so that an element that a kernel misses shows."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


pytestmark = pytest.mark.filterwarnings("ignore:.*deterministic")


def random(*shape, dtype=torch.float32, scale=1.0):
    return (torch.randn(shape) * scale).to(DEVICE, dtype)


def relative_error(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm().clamp(min=1e-6)).item()


def values_and_gradients(op, tensors, upstream=None):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    y = op(*leaves)
    if upstream is None:
        upstream = torch.randn_like(y)
    return [y, *torch.autograd.grad(y, leaves, upstream.to(y.dtype))], upstream


def assert_matches_definition(op, *tensors, run=None, tolerance=None):
    tolerance = tolerance or TOLERANCE[tensors[0].dtype]
    with ops.backend("triton"):
        actual, upstream = values_and_gradients(run or op, tensors)
        with torch.no_grad():
            inference = (run or op)(*tensors)
    with ops.backend("torch"):
        expected, _ = values_and_gradients(op, [tensor.double() for tensor in tensors], upstream)
    for index, (got, wanted) in enumerate(zip([inference, *actual], [expected[0], *expected], strict=True)):
        assert got.shape == wanted.shape
        assert relative_error(got, wanted) < tolerance, f"result {index} of (inference, value, *gradients)"


def conv_operands(channels, out_channels, taps, dtype=torch.float32, grid=(3, 2), size=(5, 7), batch=2):
    return (
        random(batch, *grid, channels, *size, dtype=dtype),
        random(out_channels, channels, *taps, dtype=dtype, scale=0.2),
        random(out_channels, dtype=dtype),
        random(batch, *grid, out_channels, *size, dtype=dtype),
    )


def conv(plane, **options):
    return lambda x, weight, bias, residual: ops.plane_conv(x, weight, plane, bias, residual=residual, **options)


def attention_operands(channels, dtype=torch.float32, grid=(3, 2), size=(5, 3), batch=2):
    # Views with different means, or the attention would be uniform.
    x = random(batch, *grid, channels, *size) + random(batch, *grid, channels, 1, 1, scale=0.5)
    return x.to(dtype), *(random(channels, channels, dtype=dtype, scale=channels**-0.5) for _ in range(2))


def warp_operands(channels, dtype=torch.float32, grid=(3, 4), size=(7, 11), batch=2):
    # Sixty-fourths of an odd number never put a sample on a pixel, where the derivative jumps.
    disparity = (2 * torch.randint(-80, 80, (batch, *size)) + 1) / 64
    return torch.rand(batch, *grid, channels, *size).to(DEVICE, dtype), disparity.to(DEVICE)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("plane", PLANES)
def test_plane_conv_on_every_plane(plane, dtype):
    assert_matches_definition(conv(plane, activation="leaky_relu"), *conv_operands(5, 7, (3, 3), dtype))


@pytest.mark.parametrize(
    ("plane", "taps", "options"),
    [
        ("u", (3,), {}),
        ("w", (1,), {"activation": "relu"}),
        ("hu", (5, 3), {}),
        ("vhw", (3, 3, 3), {"activation": "leaky_relu", "negative_slope": 0.1}),
        ("uvw", (3, 1, 5), {}),
        ("vw", (3, 3), {"dilation": (1, 3)}),
        ("uv", (7, 5), {"dilation": 2}),
    ],
)
def test_plane_conv_with_other_taps(plane, taps, options):
    assert_matches_definition(conv(plane, **options), *conv_operands(3, 2, taps))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("channels", "out_channels"), [(1, 48), (48, 1), (56, 56), (64, 64), (67, 131), (8, 128)])
def test_plane_conv_for_any_channel_count(channels, out_channels, dtype):
    x, weight, _, _ = conv_operands(channels, out_channels, (3, 3), dtype, batch=1)
    assert_matches_definition(lambda x, weight: ops.plane_conv(x, weight, "uh", activation="leaky_relu"), x, weight)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize(
    ("plane", "dilation", "grid", "size"),
    [
        *((plane, 1, (3, 2), (5, 7)) for plane in [*PLANES, "wu"]),
        ("hw", (2, 3), (1, 2), (6, 5)),
        ("hw", 1, (1, 1), (1, 1)),
        ("uv", 1, (2, 1), (19, 17)),
        ("hw", 1, (1, 2), (23, 3)),
    ],
)
def test_plane_conv_in_the_sliding_kernel(plane, dilation, grid, size, dtype):
    operands = conv_operands(40, 48, (3, 3), dtype, grid, size, batch=1)
    assert_matches_definition(conv(plane, dilation=dilation, activation="leaky_relu"), *operands)


@pytest.mark.parametrize(("grid", "size"), [((1, 1), (1, 1)), ((1, 5), (13, 1)), ((2, 1), (17, 19))])
def test_plane_conv_on_degenerate_axes(grid, size):
    assert_matches_definition(conv("uhw"), *conv_operands(2, 3, (3, 3, 3), grid=grid, size=size))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("channels", "grid"), [(1, (1, 1)), (5, (3, 2)), (48, (5, 5)), (64, (2, 3)), (67, (5, 7))])
def test_angular_self_attention(channels, grid, dtype):
    batch = 2 if channels < 16 else 1  # Wide cases are slow to interpret, and the narrow ones cover the batch.
    assert_matches_definition(ops.angular_self_attention, *attention_operands(channels, dtype, grid, batch=batch))


def test_angular_self_attention_over_several_shares_of_pixels():
    assert_matches_definition(ops.angular_self_attention, *attention_operands(3, size=(11, 13)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("padding", ["border", "zeros"])
@pytest.mark.parametrize("channels", [1, 3, 11])
@pytest.mark.parametrize("op", [ops.warp_to_center, ops.occlusion_maps])
def test_warping(op, channels, padding, dtype):
    assert_matches_definition(lambda x, d: op(x, d, padding), *warp_operands(channels, dtype))


@pytest.mark.parametrize(("grid", "size"), [((1, 1), (3, 2)), ((2, 1), (5, 1)), ((1, 3), (23, 29))])
def test_warping_on_degenerate_axes_and_several_blocks(grid, size):
    assert_matches_definition(ops.warp_to_center, *warp_operands(1, grid=grid, size=size))


def cost_operands(channels, sums, dtype=torch.float32, grid=(3, 4), size=(7, 11), batch=2):
    x, _ = warp_operands(channels, dtype, grid, size, batch)
    return x, random(channels, sums, *grid, dtype=dtype), warp_operands(1, dtype, grid, size, batch)[0] + 0.1


def costs(*disparities):
    return lambda x, *rest: ops.cost_volume(x, disparities, *rest)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("disparities", [(-2, 0, 1, 40), (-1, 0.25)])
def test_cost_volume(disparities, dtype):
    assert_matches_definition(costs(*disparities), *cost_operands(2, 3, dtype))


@pytest.mark.parametrize(("grid", "sums"), [((1, 1), 1), ((5, 7), 19), ((9, 9), 64), ((12, 11), 2), ((1, 2), 65)])
def test_cost_volume_without_maps_on_either_side_of_the_kernels_limits(grid, sums):
    assert_matches_definition(costs(-1, 1), *cost_operands(1, sums, grid=grid, size=(5, 3), batch=1)[:2])


def windowed(plane, heads, window):
    return lambda *operands: ops.window_attention(*operands, plane, heads=heads, window=window)


def window_operands(channels, dtype=torch.float32, grid=(3, 2), size=(5, 7), batch=1):
    return [random(batch, *grid, channels, *size, dtype=dtype) for _ in range(3)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("plane", "window", "shape"),
    [
        ("wv", (11, None), {"grid": (1, 5), "size": (2, 29)}),
        ("uh", (None, 3), {"grid": (3, 2), "size": (23, 1), "batch": 2}),
        ("hw", (5, 5), {"grid": (1, 1), "size": (13, 17)}),
        ("uv", (None, None), {"grid": (3, 7), "size": (2, 3)}),
        ("uw", (1, None), {"grid": (2, 2), "size": (1, 67)}),
        ("vh", (3, 1), {"grid": (2, 4), "size": (1, 2)}),
    ],
)
def test_window_attention(plane, window, shape, dtype):
    assert_matches_definition(windowed(plane, 2, window), *window_operands(6, dtype, **shape))


@pytest.mark.parametrize(("channels", "heads"), [(1, 1), (32, 2), (64, 1), (65, 1)])
def test_window_attention_for_any_depth(channels, heads):
    assert_matches_definition(windowed("wv", heads, (3, None)), *window_operands(channels, grid=(1, 2), size=(1, 7)))


def test_window_attention_with_scores_that_would_overflow():
    query, key, value = window_operands(4, grid=(1, 3), size=(1, 40))
    assert_matches_definition(windowed("wv", 1, (3, None)), 8 * query, 8 * key, value, tolerance=1e-4)


def as_function(module):
    """A function of the module's input and weights, and those weights."""
    names, weights = zip(*module.to(DEVICE).named_parameters(), strict=True)
    return lambda x, *given: torch.func.functional_call(module, dict(zip(names, given, strict=True)), x), weights


def test_epi_transformer_passes_slices_of_one_projection():
    run, weights = as_function(ops.EPITransformer(4, "uh", heads=2, window=3))
    assert_matches_definition(run, random(1, 3, 1, 4, 5, 2), *weights)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("channels", "out_channels"), [(3, 5), (16, 16)])
def test_multi_pattern_conv(channels, out_channels, dtype):
    run, weights = as_function(ops.MultiPatternConv(channels, out_channels).to(dtype))
    # Rounding moves a few values across a ReLU's kink, and their whole gradient with them.
    tolerance = None if dtype == torch.float32 else 20 * TOLERANCE[dtype]
    assert_matches_definition(run, random(2, 3, 2, channels, 5, 3, dtype=dtype), *weights, tolerance=tolerance)


def test_multi_pattern_conv_over_several_blocks_of_channels():
    run, weights = as_function(ops.MultiPatternConv(35, 67))
    assert_matches_definition(run, random(1, 2, 3, 35, 1, 2), *weights)


def reconstruction_operands(channels, scale, dtype=torch.float32):
    weights = random(channels * scale**2, channels, 1, 1, dtype=dtype), random(1, channels, 3, 3, dtype=dtype)
    return random(2, 1, 3, channels, 5, 7, dtype=dtype), *weights


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("channels", "scale"), [(1, 1), (5, 3), (48, 2), (20, 4), (2, 7)])
def test_reconstruct(channels, scale, dtype):
    assert_matches_definition(ops.reconstruct, *reconstruction_operands(channels, scale, dtype))


torch.manual_seed(0)  # With some weights, 16 bits move a value across a ReLU's kink.
PATTERNS, PATTERN_WEIGHTS = as_function(ops.MultiPatternConv(2))


CASES = {
    "plane_conv": (conv("uh"), lambda: conv_operands(5, 7, (3, 3))),
    "attention": (ops.angular_self_attention, lambda: attention_operands(5)),
    "warp": (ops.warp_to_center, lambda: warp_operands(2)),
    "occlusion": (ops.occlusion_maps, lambda: warp_operands(2)),
    "cost": (costs(-1, 1), lambda: cost_operands(2, 3, batch=1)),
    "windows": (windowed("wv", 2, (3, None)), lambda: window_operands(4, grid=(1, 2), size=(2, 5))),
    "patterns": (PATTERNS, lambda: (random(1, 2, 3, 2, 3, 2), *PATTERN_WEIGHTS)),
    "reconstruct": (ops.reconstruct, lambda: reconstruction_operands(3, 2)),
}
every_op = pytest.mark.parametrize(("op", "operands"), CASES.values(), ids=CASES)


@every_op
def test_any_strides(op, operands):
    def scattered(tensor):
        return torch.stack([tensor.transpose(0, -1)] * 2, -1)[..., 1].transpose(0, -1)

    assert_matches_definition(op, *map(scattered, operands()))


@every_op
def test_autocast(op, operands):
    mixed = torch.autocast(DEVICE, torch.float16)(op)
    tensors = operands()
    assert_matches_definition(op, *tensors, run=mixed, tolerance=3e-3)
    with ops.backend("triton"):
        fused = mixed(*tensors)
    with ops.backend("torch"):
        assert mixed(*tensors).dtype == fused.dtype


@every_op
def test_fullgraph_compilation(op, operands):
    torch.compiler.reset()
    compiled = torch.compile(op, fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    assert_matches_definition(op, *operands(), run=compiled)


class Namespaces(TorchDispatchMode):
    seen = frozenset()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen |= {func.namespace}
        return func(*args, **kwargs or {})


@every_op
def test_the_kernel_really_runs(op, operands):
    def kernel_ran(backend):
        with ops.backend(backend), Namespaces() as recorder:
            op(*operands())
        return "lfrestore" in recorder.seen

    assert kernel_ran("triton")
    assert not kernel_ran("torch")
    assert not kernel_ran("auto")  # Deterministic algorithms are asked for.


def test_custom_op_registrations():
    from lfrestore.ops.kernels import attention, cost, reconstruction, warp, windows

    features = [random(1, 3, 5, 2), random(1, 3, 3), random(2, 2)]
    filtering = [random(12, 2), random(3, 2, 3, 1, 1), random(3), random(12, 3)]
    for op, tensors, rest in [
        (attention.fused_view_mixing, features, []),
        (warp.fused_warp, warp_operands(1, grid=(1, 2), batch=1), [True, True]),
        (torch.ops.lfrestore.plane_conv, filtering, [[1, 1, 1], [4, 1, 1], 1.0]),
        (cost.fused_costs, cost_operands(1, 2, grid=(1, 2), size=(2, 3), batch=1), [[0.0, 1.0]]),
        (reconstruction.fused_two_layers, [random(5, 2), random(8, 2), random(8, 3)], [0.2]),
        (windows._attention, [random(6, 2) for _ in range(3)], [1, [3, 2], [2, 1], [1, 2]]),
    ]:
        outcomes = torch.library.opcheck(op, (*(tensor.requires_grad_() for tensor in tensors), *rest))
        assert set(outcomes.values()) == {"SUCCESS"}


def test_a_forced_kernel_refuses_what_it_cannot_compute():
    with ops.backend("triton"), pytest.raises(ValueError, match="float32, float16 or bfloat16"):
        ops.warp_to_center(*warp_operands(1, torch.float64))


def run_python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_compiling_before_any_kernel_is_imported():
    program = f"""
import torch
from lfrestore import ops
net = torch.nn.Sequential(ops.SASepConv(2), ops.AngularSelfAttention(2), ops.ConvFeedForward(2)).to("{DEVICE}")
def run(x):
    return ops.occlusion_maps(net(x), x[:, 0, 0, 0])
with ops.backend("triton"):
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    for width in (3, 5):
        x = torch.rand(1, 2, 3, 2, 4, width, device="{DEVICE}")
        print(torch.allclose(compiled(x), run(x), atol=1e-4))
"""
    assert run_python("-c", program).split() == ["True", "True"]


@pytest.mark.parametrize("architecture", [80, 90])
def test_kernels_build_for(architecture):
    report = run_python(Path(__file__).with_name("build_kernels.py"), str(architecture), TRITON_INTERPRET="0")
    built = [line.split() for line in report.splitlines()]
    assert len({name for name, *_ in built}) == {80: 10, 90: 11}[architecture]
    for name, shared_bytes, matrix_instructions, _, spilled_bytes, dtype in built:
        assert int(spilled_bytes) <= (512 if dtype == "torch.float32" else 128), f"{name} spills registers"
        # A consumer card's limit, but for the kernel that only Hopper runs.
        assert int(shared_bytes) <= (227 if "sliding" in name else 99) * 1024, f"{name} takes too much shared memory"
        assert matrix_instructions == str("warp" not in name)


@needs_gpu
def test_tf32_follows_pytorchs_switch(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert_matches_definition(conv("vw"), *conv_operands(64, 64, (3, 3)), tolerance=3e-3)
    assert_matches_definition(ops.angular_self_attention, *attention_operands(64), tolerance=5e-3)


@needs_gpu
def test_scene_sized_inputs():
    shape = {"dtype": torch.float16, "grid": (5, 7), "size": (61, 83)}
    assert_matches_definition(conv("uh"), *conv_operands(48, 64, (3, 3), **shape))
    assert_matches_definition(ops.angular_self_attention, *attention_operands(56, **shape))
    assert_matches_definition(ops.warp_to_center, *warp_operands(3, **shape))
    assert_matches_definition(costs(*range(-4, 5)), *cost_operands(8, 16, **shape))
    assert_matches_definition(windowed("hu", 8, (11, None)), *window_operands(128, **shape))


@needs_gpu
@pytest.mark.parametrize("op", ["plane_conv", "attention", "warp", "windows", "patterns"])
def test_offsets_past_two_to_the_31(op):
    if torch.cuda.mem_get_info()[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB of GPU memory")
    # Every scene of the batch is the same, so the last one's result must be the first one's.
    one = torch.rand(1, 3, 5, 128, 144, 64, device=DEVICE, dtype=torch.float16)
    x = one.expand(123, *one.shape[1:]).contiguous().movedim(-1, 3)
    assert x.numel() > 2**31
    weight = random(64, 64, 3, 3, scale=0.05)
    with ops.backend("triton"), torch.no_grad():
        y = {
            "plane_conv": lambda: ops.plane_conv(x, weight, "uh"),
            "attention": lambda: ops.angular_self_attention(x, weight[..., 0, 0], weight[..., 1, 1]),
            "warp": lambda: ops.warp_to_center(x, random(1, 128, 144).expand(123, -1, -1)),
            "windows": lambda: ops.epi_attention(x, x, x, "uh", heads=4),
            "patterns": lambda: ops.MultiPatternConv(64).to(DEVICE)(x),
        }[op]()
    torch.testing.assert_close(y[-1], y[0])
