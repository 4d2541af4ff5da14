"""Without gradients, ops work a piece at a time. That must change nothing."""

import pytest
import torch
import torch.nn.functional as F

import lfrestore as lfr
from lfrestore import ops
from lfrestore.ops import chunks as pieces

LAYERS = {
    **{plane: lambda plane=plane: ops.ConvStack([4, 6, 4], plane) for plane in ("hw", "uv", "uh", "vw", "w", "vhw")},
    "pointwise": lambda: ops.PlaneConv(4, 9, kernel_size=1),
    "sasep": lambda: ops.SASepConv(4, "u"),
    "attention": lambda: ops.AngularSelfAttention(4),
    "patterns": lambda: ops.MultiPatternConv(4, 3),
    "transformer": lambda: ops.EPITransformer(4, "uh", heads=2, window=3),
    "reconstructor": lambda: ops.Reconstructor(4, 3),
}


@pytest.mark.parametrize("values", [30, 500, 3000])
@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_pieces_give_the_whole_result(make, values, monkeypatch):
    monkeypatch.setitem(pieces._VALUES_AT_ONCE, "cpu", values)
    layer, x = make(), torch.randn(2, 3, 2, 4, 7, 9) + torch.randn(2, 3, 2, 4, 1, 1)
    given, whole = x.clone(), layer(x)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), whole)
    assert torch.equal(x, given)


def test_distgssr_in_pieces(monkeypatch):
    monkeypatch.setitem(pieces._VALUES_AT_ONCE, "cpu", 4000)
    model, x = lfr.create_model("distgssr", scale=2, grid=(3, 3)), torch.rand(1, 3, 3, 1, 5, 7)
    whole = model(x)
    with torch.no_grad():
        torch.testing.assert_close(model(x), whole)


@torch.no_grad()
def test_pieces_keep_to_their_size_and_to_whole_planes(monkeypatch):
    monkeypatch.setitem(pieces._VALUES_AT_ONCE, "cpu", 200)
    x, shapes = torch.randn(2, 3, 2, 4, 7, 9), []
    assert torch.equal(pieces.apply_in_chunks(lambda piece: shapes.append(piece.shape) or piece, "uh", x), x)
    assert set(shapes) == {(1, 3, 1, 4, 7, 2), (1, 3, 1, 4, 7, 1)}


@pytest.mark.parametrize("grid", [(1, 1), (1, 4), (3, 1), (4, 5)])
def test_whole_disparities_shift_as_warping_does(grid):
    x, disparities = torch.randn(2, *grid, 3, 6, 9, dtype=torch.float64), [-17, -3, 0, 0.5, 2]
    warped = [ops.warp_to_center(x, x.new_full((2, 6, 9), disparity), "zeros") for disparity in disparities]
    expected = torch.stack(warped, 4).movedim(3, 1).flatten(1, 3)
    torch.testing.assert_close(ops.cost_volume(x, disparities), expected)


def test_a_residual_does_not_spoil_the_activations_gradient():
    x, weight = (torch.randn(shape, requires_grad=True) for shape in ((1, 1, 1, 2, 5, 4), (2, 2, 3, 3)))
    ours = ops.plane_conv(x, weight, activation="relu", residual=x)[0, 0]
    theirs = F.conv2d(x[0, 0], weight, padding=1).relu() + x[0, 0]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [x, weight]) for y in (ours, theirs)))


@torch.no_grad()
def test_torch_func_takes_inputs_that_would_be_cut(monkeypatch):
    monkeypatch.setitem(pieces._VALUES_AT_ONCE, "cpu", 200)
    layer, x = ops.ConvStack([4, 6, 4], "vhw"), torch.randn(2, 1, 1, 2, 4, 7, 9)
    torch.testing.assert_close(torch.func.vmap(layer)(x), torch.stack([layer(each) for each in x]))
    # Without biases, the layer is homogeneous.
    torch.testing.assert_close(*torch.func.jvp(layer, (x[0],), (x[0],)))


@torch.no_grad()
def test_a_limit_makes_smaller_pieces_until_its_block_ends():
    x, sizes = torch.rand(1, 2, 3, 4, 5, 6), []

    def doubled(piece):
        sizes.append(piece.numel())
        return 2 * piece

    with pieces.limiting_pieces(4 * 5 * 6):
        assert torch.equal(pieces.apply_in_chunks(doubled, "hw", x), 2 * x)
    pieces.apply_in_chunks(doubled, "hw", x)
    assert sizes == [4 * 5 * 6] * 6 + [x.numel()]
