import pytest
import torch
from einops import rearrange
from hypothesis import given
from hypothesis import strategies as st

from lfrestore import ops


def dense_attention(query, key, value, plane, heads, window):
    """Every position against every other, under a mask."""
    others = " ".join(axis for axis in "uvhw" if axis not in plane)
    pattern = f"b {others} n ({' '.join(plane)}) c"
    sizes = dict(zip("uv", query.shape[1:3], strict=True)) | dict(zip("hw", query.shape[4:], strict=True))
    q, k, v = (rearrange(x, f"b u v (n c) h w -> {pattern}", n=heads) for x in (query, key, value))
    places = torch.cartesian_prod(*(torch.arange(sizes[axis]) for axis in plane))
    near = ((places[:, None] - places).abs() <= torch.tensor([(n or 999) // 2 for n in window])).all(-1)
    weights = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~near, -torch.inf).softmax(-1)
    return rearrange(weights @ v, f"{pattern} -> b u v (n c) h w", **sizes)


@given(
    grid=st.tuples(st.integers(1, 4), st.integers(1, 5)),
    size=st.tuples(st.integers(1, 19), st.integers(1, 23)),
    plane=st.sampled_from(["hw", "uv", "uh", "wv", "vh"]),
    window=st.tuples(*[st.sampled_from([None, 1, 3, 5, 11])] * 2),
)
def test_windows_equal_masked_attention_in_values_and_gradients(grid, size, plane, window):
    operands = [torch.randn(2, *grid, 4, *size, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    got, expected = (
        ops.window_attention(*operands, plane, heads=2, window=window),
        dense_attention(*operands, plane, 2, window),
    )
    torch.testing.assert_close(got, expected)
    upstream = torch.randn_like(got)
    torch.testing.assert_close(*(torch.autograd.grad(y, operands, upstream) for y in (got, expected)))


@pytest.mark.parametrize("plane", ["uh", "vw"])
def test_epi_attention_spans_every_view_and_a_window_of_pixels(plane):
    operands = torch.randn(3, 1, 3, 4, 6, 67, 59, requires_grad=True)
    got, expected = ops.epi_attention(*operands, plane, heads=3), dense_attention(*operands, plane, 3, (None, 11))
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum() / 8, operands) for y in (got, expected)))


@pytest.mark.parametrize(
    ("plane", "window"), [("hw", (3, 5)), ("uh", (None, 3)), ("wv", (5, None)), ("hw", (None,) * 2)]
)
def test_one_exported_graph_takes_any_size(plane, window):
    class Attention(torch.nn.Module):
        def forward(self, x):
            return ops.window_attention(x, x.cos(), x.sin(), plane, heads=2, window=window)

    sizes = {4: torch.export.Dim("height", min=2), 5: torch.export.Dim("width", min=2)}
    program = torch.export.export(Attention(), (torch.randn(1, 3, 2, 4, 9, 12),), dynamic_shapes=(sizes,)).module()
    for x in torch.randn(1, 3, 2, 4, 2, 3), torch.randn(1, 3, 2, 4, 17, 7):
        torch.testing.assert_close(program(x), dense_attention(x, x.cos(), x.sin(), plane, 2, window))


def test_the_transformer_reaches_its_window_and_no_further():
    x = torch.randn(1, 2, 3, 4, 5, 30, requires_grad=True)
    ops.EPITransformer(4, "vw", heads=2, window=7)(x)[0, 1, 0, :, 2, 10].sum().backward()
    reached = torch.zeros_like(x, dtype=torch.bool)
    reached[0, 1, :, :, 2, 7:14] = True
    assert torch.equal(x.grad != 0, reached)


def test_the_transformer_compiles_whole():
    layer, x = ops.EPITransformer(4, "uh", heads=2, window=3), torch.randn(1, 2, 3, 4, 19, 5)
    torch.testing.assert_close(torch.compile(layer, fullgraph=True, backend="eager")(x), layer(x))


@pytest.mark.parametrize(
    ("arguments", "message"), [({"plane": "hw"}, "EPI plane"), ({"heads": 3}, "3 heads"), ({"window": 4}, "odd")]
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ops.epi_attention(*torch.rand(3, 1, 2, 3, 4, 5, 6), **arguments)
