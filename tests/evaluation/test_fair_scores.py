"""What could make a table mislead: dark views, flat scenes, scenes that go missing, and memory running out."""

import csv
import dataclasses
import io
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio

import lfrestore as lfr
from lfrestore import ops
from lfrestore.cli import main
from lfrestore.evaluation import ScoreWarning
from lfrestore.evaluation.screening import screen
from lfrestore.tasks import underwater

CORNERS = slice(None, None, 2), slice(None, None, 4)


def textured(grid=(3, 5), size=(24, 32)):
    return torch.rand(1, 1, 3, *size).repeat(*grid, 1, 1, 1)


def scores(model, data, **settings):
    return lfr.evaluate(model, data, progress=False, **({"views": (3, 5)} | settings))


def out_of_memory(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("protocol", ["basiclfsr", "full-frame"])
@pytest.mark.parametrize("corner", [0, 0.02 * torch.rand(24, 32, generator=torch.Generator().manual_seed(1)), 1])
def test_black_noisy_black_or_white_corner_views_change_no_score(protocol, corner):
    views = textured()
    lfr.save(views, "plain/a.npy")
    views[CORNERS] = corner
    lfr.save(views, "lenslet/a.npy")
    plain = scores("bicubic", "plain", protocol=protocol)
    with pytest.warns(ScoreWarning, match=r"\(0,0\) \(0,4\) \(2,0\) \(2,4\) are left out.*lenslet/a"):
        lenslet = scores("bicubic", "lenslet", protocol=protocol)
    assert lenslet.runs[0].mean == pytest.approx(plain.runs[0].mean, abs=1e-4)
    assert not plain.notes and all("(2,4)" in text for text in (repr(lenslet), lenslet.to_csv(), lenslet.to_json()))


def test_dim_views_keep_basiclfsrs_digits_and_are_left_out_of_full_frame():
    views = textured()
    views[CORNERS] *= 0.4
    lfr.save(views, "data/a.npy")
    sharp = ops.rgb_to_luma(views)
    enlarged = lfr.restore(ops.resize(sharp, 1 / 4), "bicubic", clamp=False).data
    each = [peak_signal_noise_ratio(sharp[i].numpy(), enlarged[i].numpy(), data_range=1) for i in np.ndindex(3, 5)]
    with pytest.warns(ScoreWarning, match="Dim views .* count"):
        assert scores("bicubic", "data").runs[0].mean["psnr"] == pytest.approx(np.mean(each), abs=1e-3)
    with pytest.warns(ScoreWarning, match="left out"):
        assert scores("bicubic", "data", protocol="full-frame").runs[0].mean["psnr"] == pytest.approx(each[1], abs=1e-3)


@given(exposure=st.floats(1e-3, 1), failed=st.sets(st.tuples(st.integers(0, 2), st.integers(0, 4)), max_size=14))
def test_the_failed_cameras_are_found_at_any_exposure(exposure, failed):
    views = exposure * textured(size=(6, 8))
    for place in failed:
        views[place] = 0
    counted, is_flat, _ = screen(views, "full-frame")
    assert not is_flat and failed == (set() if counted is None else set(map(tuple, (~counted).nonzero().tolist())))


def test_flat_scenes_count_only_where_there_are_no_others():
    lfr.save(textured(), "data/A/a.npy")
    expected = scores("bicubic", "data").runs[0].mean
    for name, color in (("A/wall", [0.2, 0.5, 0.9]), ("B/cap", [0.0, 0, 0])):
        lfr.save(torch.tensor(color).view(3, 1, 1).expand(3, 5, 3, 24, 32), f"data/{name}.npy")
    with pytest.warns(ScoreWarning, match="Flat scenes.*A/wall, B/cap"):
        report = scores("bicubic", "data")
    assert report.runs[0].mean == expected and len(report.runs[0].scenes) == 3 and "incomplete" not in repr(report)
    with pytest.warns(ScoreWarning, match="Flat"):
        assert scores("bicubic", "data/B").runs[0].mean["psnr"] > 100


def test_an_estimate_is_never_the_truth():
    scene = lfr.data.example_scene(grid=(3, 5), size=(40, 48))
    estimate = lfr.restore(scene.data, "plane_sweep")
    lfr.save(estimate, "data/marked.h5")
    lfr.save(lfr.LightField(estimate.data, estimate.disparity), "data/unmarked.h5")
    lfr.save(scene, "data/true.h5")
    with pytest.warns(ScoreWarning, match="estimate"):
        run = scores("plane_sweep", "data").runs[0]
    assert [failure.scene for failure in run.failures] == ["marked", "unmarked"]
    assert run.scenes[0].metrics["mse_x100"] > 0


def test_references_with_no_input_are_named():
    for path in ("gt/a", "gt/b", "gt/c", "in/b"):
        lfr.save(textured(), f"{path}.npy")
    with pytest.warns(ScoreWarning, match="2 of 3 references have no input.*gt/a, gt/c"):
        assert "gt/c" in scores("unchanged", "in", reference="gt", metrics=["psnr"]).to_markdown()


@pytest.mark.parametrize("taken", ["datasets/A", "test", "SR_3x5_4x/A"])
def test_the_neighbours_of_the_folder_that_counts_are_named(taken):
    for path in (f"{taken}/a.npy", "mine/b.npy", "loose.npy"):
        lfr.save(textured(), f"root/{path}")
    with pytest.warns(ScoreWarning, match="not loose.npy, mine beside it"):
        assert "mine" in repr(scores("bicubic", "root"))


def test_every_format_says_which_psnr_and_ssim():
    lfr.save(textured(), "data/a.npy")
    luma = scores("bicubic", "data")
    rgb = scores("gray_world", "data", reference="data", metrics=["psnr", "ssim"])
    for report, channels, span in ((luma, "luma", 2), (rgb, "RGB", 1)):
        said = f"PSNR on {channels}, SSIM on {channels} with a data range of {span}"
        assert all(said in text for text in (repr(report), report.to_markdown(), report.to_latex()))
        assert next(csv.DictReader(io.StringIO(report.to_csv())))["definitions"] == said
        assert json.loads(report.to_json())["runs"][0]["definitions"] == said


def test_an_optional_metric_that_runs_out_of_memory_costs_only_its_column(monkeypatch):
    monkeypatch.setattr(underwater, "learned_metric", lambda _: out_of_memory)
    lfr.save(textured(), "data/a.npy")
    with pytest.warns(ScoreWarning, match="LPIPS ran out of memory"):
        assert list(scores("gray_world", "data", reference="data", metrics=["psnr", "lpips"]).runs[0].mean) == ["psnr"]


def test_bench_keeps_its_table_when_a_metric_runs_out_of_memory(monkeypatch, capsys, tmp_path):
    lfr.save(textured(size=(32, 32)), "data/A/large.npy")
    lfr.save(textured(), "data/B/small.npy")
    blur = lfr.metrics.full_reference.window_sum
    monkeypatch.setattr(
        lfr.metrics.full_reference,
        "window_sum",
        lambda x, *rest: out_of_memory() if x.shape[2] == 32 else blur(x, *rest),
    )
    with pytest.raises(SystemExit, match="1"):
        main(["bench", "data", "--model", "bicubic", "--views", "3x5", "--json", "s.json"])
    assert "A/large was not scored: cpu ran out of memory in SSIM" in capsys.readouterr().out
    assert list(json.loads((tmp_path / "s.json").read_text())["runs"][0]["datasets"]) == ["B"]


def test_bench_keeps_its_table_when_an_output_cannot_be_written(monkeypatch, capsys):
    lfr.save(textured(), "data/a.npy")
    monkeypatch.setattr(lfr.evaluation.benchmark, "error_map", out_of_memory)
    with pytest.raises(SystemExit, match="1"):
        main(["bench", "data", "--model", "bicubic", "--views", "3x5", "--error-maps", "maps"])
    printed, error = capsys.readouterr()
    assert "not written" in error and "bicubic " in printed and "incomplete" not in printed


class Parallax(torch.nn.Module):
    """Its answer depends on the order of the views, and on their brightness."""

    spec = lfr.ModelSpec(scale=2)

    def forward(self, x):
        return ops.resize(0.7 * x + 0.2 * x.roll(1, 1) + 0.1 * x.roll(1, 2) ** 2, 2)


@pytest.fixture(scope="module")
def scene():
    return lfr.data.example_scene(grid=(3, 5), size=(128, 160))


@pytest.mark.filterwarnings("ignore:.*corrected order")
@pytest.mark.parametrize("exposure", [1, 1 / 16])
@pytest.mark.parametrize("disorder", [lambda x: x.flip(0), lambda x: x.flip(1), lambda x: x.transpose(0, 1)])
def test_full_frame_corrects_the_order_as_restore_does_and_basiclfsr_names_it(scene, disorder, exposure):
    views = exposure * disorder(scene.data)
    lfr.save(views, "data/a.npy")
    small, settings = ops.resize(views, 1 / 2), {"views": tuple(views.shape[:2])}
    corrected, kept = (
        lfr.metrics.psnr(lfr.restore(small, Parallax(), clamp=False, orientation=way), views).item()
        for way in ("auto", "keep")
    )
    with pytest.warns(ScoreWarning, match="put in order.*data/a"):
        run = scores(Parallax(), "data", protocol="full-frame", **settings).runs[0]
    assert run.mean["psnr"] == pytest.approx(corrected, abs=1e-3) != kept
    with pytest.warns(ScoreWarning, match="score low, since .*(mirrored|transposed).*data/a"):
        run = scores(Parallax(), "data", **settings).runs[0]
    assert exposure < 1 or run.mean["psnr"] == pytest.approx(kept, abs=1e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_scenes_disparity_is_scored_in_the_order_that_its_truth_fits(scene, axis):
    lfr.save(scene, "right/a.h5")
    lfr.save(lfr.LightField(scene.data.flip(axis), scene.disparity), "mirrored/a.h5")
    with pytest.warns(ScoreWarning, match="put in order"):
        assert scores("plane_sweep", "mirrored").runs[0].mean == scores("plane_sweep", "right").runs[0].mean


def test_the_basiclfsr_protocol_keeps_fp32_where_restore_would_take_bf16(monkeypatch):
    monkeypatch.setattr("lfrestore.registry.precision.has_fast_bf16", lambda: True)
    lfr.save(textured(), "data/a.npy")
    model = lfr.create_model("oht_t", scale=4, pretrained=True)
    record = dataclasses.replace(lfr.registry.metadata.weights_of(model), precision_loss={"bf16": 0.001})
    lfr.registry.metadata.note_weights(model, record)
    runs = [scores(model, "data", device="cpu", protocol=protocol).runs[0] for protocol in (None, "full-frame")]
    assert [run.precision for run in runs] == ["fp32", "bf16"]
