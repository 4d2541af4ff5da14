import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import lfrestore as lfr
from lfrestore import ops
from lfrestore.inference.exporting import export
from lfrestore.models.epifold.sweep import CrossSweep
from lfrestore.models.epifold.windows import over_windows

SMALL = {"channels": 4, "hidden": 6, "shared": 5, "folds": 2}
sides = st.integers(1, 5)


def lively(name, **arguments):
    """A small network whose correction is as large as its input."""
    model = lfr.create_model(name, **SMALL, **arguments).eval()
    nn.init.normal_(model.head.weight, std=0.5)
    return model


def test_a_fold_follows_its_equations():
    fold = ops.EPIFold(3, 4, 6).double()
    x, shared = torch.randn(1, 5, 5, 3, 6, 7).double(), torch.randn(1, 6, 6, 7).double()
    rows = x[0].flatten(1, 2)
    a, gate = (fold.fold(rows) + fold.from_shared(shared.movedim(1, -1)).movedim(-1, 1)).chunk(2, 1)
    z = a * gate.sigmoid()
    z = z + F.leaky_relu(fold.spatial(z), 0.2)
    merged = shared + F.conv2d(z.flatten(0, 1)[None], fold.to_shared.weight[..., None, None])
    expected = (rows + fold.unfold(z)).view_as(x), merged + F.leaky_relu(fold.shared_spatial(merged), 0.2)
    torch.testing.assert_close(fold(x, shared), expected)
    with torch.no_grad():
        torch.testing.assert_close(fold(x, shared), expected)


def test_folding_columns_is_folding_the_rows_of_the_transposed_light_field():
    rows, columns = ops.EPIFold(3, 4, 6, "vw", views=7), ops.EPIFold(3, 4, 6, "uh", views=7)
    columns.load_state_dict({key: w.mT if w.ndim == 4 else w for key, w in rows.state_dict().items()})
    x, shared = torch.randn(2, 4, 7, 3, 6, 5), torch.randn(2, 6, 6, 5)
    y, updated = rows(x.transpose(1, 2).mT, shared.mT)
    torch.testing.assert_close(columns(x, shared), (y.transpose(1, 2).mT, updated.mT))


def test_a_fold_leaves_its_inputs_alone_and_refuses_too_many_views():
    fold, x, shared = ops.EPIFold(3, 4, 6), torch.randn(1, 1, 1, 3, 4, 5), torch.randn(1, 6, 4, 5)
    before = x.clone(), shared.clone()
    with torch.no_grad():
        fold(x, shared)
    torch.testing.assert_close((x, shared), before, atol=0, rtol=0)
    with pytest.raises(ValueError, match="at most 5x5 views"):
        fold(x.expand(1, 2, 6, -1, -1, -1), shared)


@given(sides, sides, st.sampled_from([("epifold", 1), ("epifold_real", 3)]))
def test_a_small_grid_equals_a_full_one_with_black_views(rows, columns, kind):
    model, x = lively(kind[0], scale=2), torch.rand(2, rows, columns, kind[1], 6, 7)
    place = slice(None), *(slice(2 - count // 2, 2 - count // 2 + count) for count in (rows, columns))
    full = torch.zeros(2, 5, 5, *x.shape[3:])
    full[place] = x
    expected = torch.zeros(*full.shape[:4], 12, 14)
    expected[place] = model(x)
    torch.testing.assert_close(model(full), expected, atol=1e-5, rtol=0)


@given(st.integers(1, 17), st.integers(1, 17))
def test_windows_cover_every_view_with_weights_that_sum_to_one(rows, columns):
    def doubled(window):
        assert max(window.shape[1:3]) <= 5
        return 2 * window

    x = torch.rand(1, rows, columns, 1, 2, 3)
    torch.testing.assert_close(over_windows(doubled, x), 2 * x)


@pytest.mark.parametrize(("disparity", "index"), [(0.0, 7), (0.9, 10), (-1.9, 2)])
def test_the_sweep_is_lowest_at_the_true_disparity_on_every_arm(disparity, index):
    picture = ops.resize(torch.rand(12, 14), 4).expand(1, 5, 5, 1, -1, -1)
    views = ops.warp_to_center(picture, torch.full((1, 48, 56), disparity))[:, :, :, 0]
    costs = CrossSweep()(views, torch.ones(1, 5, 5, dtype=torch.bool))[0, :60, 10:-10, 10:-10]
    assert costs.mean((1, 2)).view(4, 15).argmin(1).tolist() == [index] * 4


def test_epifold_is_within_two_million_parameters():
    assert sum(weight.numel() for weight in lfr.create_model("epifold").parameters()) <= 2_000_000


def test_epifold_real_trains_every_scale_from_one_batch():
    model, x = lively("epifold_real").train(), torch.rand(2, 2, 3, 3, 6, 7)
    model.training_loss((x, ops.resize(x, 4), x)).backward()
    assert model.head.weight.grad.flatten(1).abs().sum(1).all()


def test_epifold_real_started_from_epifold_does_the_same_to_grey_views():
    luma, real, x = lively("epifold"), lively("epifold_real"), torch.rand(1, 2, 3, 1, 6, 7)
    real.load_state_dict(real.adapt_weights(luma.state_dict()))
    torch.testing.assert_close(real(x.repeat(1, 1, 1, 3, 1, 1)), luma(x).repeat(1, 1, 1, 3, 1, 1), atol=1e-5, rtol=0)


def test_x2_started_from_x4_adds_the_mean_of_its_correction():
    four, two, x = lively("epifold"), lively("epifold", scale=2), torch.rand(1, 2, 3, 1, 6, 7)
    two.load_state_dict(two.adapt_weights(four.state_dict()))
    expected = nn.functional.avg_pool2d((four(x) - ops.resize(x, 4)).flatten(0, 2), 2)
    torch.testing.assert_close((two(x) - ops.resize(x, 2)).flatten(0, 2), expected, atol=1e-5, rtol=0)


class OwnNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = ops.PlaneConv(1, 8, "uh"), ops.PlaneConv(8, 1, activation="relu")
        self.attention, self.fold = ops.EPITransformer(8), ops.EPIFold(8, 4, 8, last=True)
        self.spec = lfr.ModelSpec(scale=2)

    def forward(self, x):
        features = self.attention(self.first(x))
        features, _ = self.fold(features, features.mean((1, 2)))
        return ops.resize(x + self.last(features), 2) + ops.resize(ops.resize(x, 4), 1 / 2) / 10


@pytest.mark.parametrize(("build", "grid"), [(lambda: lively("epifold"), (3, 4)), (OwnNetwork, (2, 3))])
def test_an_export_runs_in_onnxruntime_at_any_size(build, grid, tmp_path, caplog):
    caplog.set_level("ERROR", "torch.__trace")  # Capturing this log makes exporting five times as slow.
    onnxruntime = pytest.importorskip("onnxruntime")
    model = build()
    program = export(model, tmp_path / "model.onnx", views=grid)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for size in ((9, 14), (33, 6)):
        x = torch.rand(1, *grid, 3, *size)
        expected = lfr.restore(x[0], model, device="cpu", precision="fp32", orientation="keep").data[None]
        torch.testing.assert_close(program.module()(x), expected, atol=1e-4, rtol=0)
        (restored,) = session.run(["restored"], {"views": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(restored), expected, atol=1e-4, rtol=0)


def test_an_export_is_stored_for_pytorch_and_replaces_nothing(tmp_path):
    model, x = lfr.create_model("bicubic", scale=2), torch.rand(1, 5, 5, 3, 4, 7)
    export(model, tmp_path / "model.pt2")
    torch.testing.assert_close(torch.export.load(tmp_path / "model.pt2").module()(x), model(x).clamp(0, 1))
    with pytest.raises(FileExistsError):
        export(model, tmp_path / "model.pt2")
    with pytest.raises(ValueError, match=r"\.onnx or \.pt2"):
        export(model, tmp_path / "model.bin")
