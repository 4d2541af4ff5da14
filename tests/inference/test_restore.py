import math
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import lfrestore as lfr
from lfrestore import ModelSpec, metrics, ops
from lfrestore.inference.tiling import choose_tile, plan_tiles
from lfrestore.ops.statistics import frame_noise

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Function(torch.nn.Module):
    """A model from a function, which notes the shapes that it is given."""

    def __init__(self, function, **spec):
        super().__init__()
        self.function, self.spec, self.shapes = function, ModelSpec(**spec), []

    def forward(self, x):
        self.shapes.append(x.shape)
        return self.function(x)


def doubled(x):
    return x.repeat_interleave(2, -1).repeat_interleave(2, -2)


@given(
    size=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    tile=st.integers(4, 32),
    multiple=st.sampled_from([1, 3, 4]),
    channels=st.sampled_from([1, 3]),
    color=st.sampled_from(["luma", "rgb", "any"]),
)
def test_tiles_equal_the_whole_frame_for_a_local_model(size, tile, multiple, channels, color):
    def local(x):
        blocks = F.interpolate(F.avg_pool2d(x.flatten(0, 2), multiple), scale_factor=multiple)
        assert blocks.shape[-2:] == x.shape[-2:]
        return doubled(x + F.avg_pool2d(blocks, 3, 1, 1).view(x.shape)) / 2

    model = Function(local, color=color, size_multiple=multiple, tile_margin=multiple + 2)
    x = torch.rand(2, 3, channels, *size)
    tiled = lfr.restore(x, model, tile=tile)
    assert tiled.data.shape == (2, 3, channels, 2 * size[0], 2 * size[1])
    torch.testing.assert_close(tiled.data, lfr.restore(x, model).data)


def test_all_tiles_get_one_frame_mean():
    model = Function(lambda x: ops.frame_mean(x)[..., None, None].expand_as(x), task="paired", scale=1, tile_margin=0)
    ramp = torch.linspace(0, 1, 500).expand(1, 2, 3, 70, -1)
    torch.testing.assert_close(lfr.restore(ramp, model, tile=50).data, torch.full_like(ramp, 0.5), atol=2e-3, rtol=0)
    assert ops.frame_mean(torch.ones(2, 2)) == 1


def test_a_model_compiled_as_one_graph_gets_the_frame_means_too():
    model = ops.AngularSelfAttention(3)
    model.spec = ModelSpec("paired", scale=1, tile_margin=0)
    x = torch.rand(2, 3, 3, 8, 16) * torch.rand(2, 3, 1, 1, 16)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for scene in (x, 1 - x):
        torch.testing.assert_close(lfr.restore(scene, compiled, tile=8).data, lfr.restore(scene, model, tile=8).data)


def test_progress_shows_during_one_long_tile(monkeypatch, capsys):
    monkeypatch.setattr("lfrestore.utils.progress._QUIET_SECONDS", 0.1)

    def wait_for_the_bar(x):
        for _ in range(600):
            if "restoring" in capsys.readouterr().err:
                return x
            time.sleep(0.05)
        pytest.fail("no progress was shown")

    lfr.restore(torch.rand(1, 2, 1, 4, 5), Function(wait_for_the_bar, scale=1))


def test_a_luma_model_gets_luma_and_chroma_is_enlarged_bicubically():
    x = torch.rand(2, 3, 3, 6, 7)
    result = ops.rgb_to_ycbcr(lfr.restore(x, Function(doubled), clamp=False).data)
    torch.testing.assert_close(result[:, :, :1], doubled(ops.rgb_to_luma(x)))
    torch.testing.assert_close(result[:, :, 1:], ops.resize(ops.rgb_to_ycbcr(x)[:, :, 1:], 2))


def test_grey_gives_the_same_as_grey_stored_in_rgb():
    grey = torch.rand(2, 3, 1, 6, 7)
    as_rgb = lfr.restore(grey.expand(-1, -1, 3, -1, -1), "oht_t", precision="fp32").data
    torch.testing.assert_close(lfr.restore(grey, "oht_t", precision="fp32").data.expand_as(as_rgb), as_rgb)


def test_value_range_and_clamping():
    model = Function(lambda x: 2 * x, task="paired", value_range=(-1, 1))
    x = torch.rand(1, 2, 3, 4, 5)
    torch.testing.assert_close(lfr.restore(x, model, clamp=False).data, 2 * x - 0.5)
    torch.testing.assert_close(lfr.restore(x, model).data, (2 * x - 0.5).clamp(0, 1))


def test_input_and_model_are_left_as_they_came():
    model = torch.nn.Sequential(torch.nn.Dropout(0.9), Function(torch.Tensor.zero_), ops.PlaneConv(1, 1).eval())
    model.spec = ModelSpec("paired", color="any")
    x = torch.ones(1, 2, 1, 4, 5)
    assert not lfr.restore(x, model).data.requires_grad
    assert x.eq(1).all()
    assert [module.training for module in model] == [True, True, False]
    assert model[2].weight.device.type == "cpu"


def test_a_disparity_model_fills_in_the_disparity():
    x = torch.rand(7, 6, 3, 20, 24)
    result = lfr.restore(x, "oacc", views=(5, 5), tile=16)
    assert torch.equal(result.data, x[1:6, 1:6]) and result.disparity.shape == (20, 24)
    with pytest.raises(ValueError, match=r"takes 5x5 views, got 7x6.*views=\(5, 5\)"):
        lfr.restore(x, "oacc")


def default_tiles(size, spec, grid=(5, 5), room=2**40):
    return plan_tiles(size, choose_tile(grid, size, spec, 4, torch.device("cpu"), "fp32", room), spec)


def area(tile, part="seen"):
    return math.prod(getattr(span, part).stop - getattr(span, part).start for span in tile)


@pytest.mark.parametrize("size", [(405, 405), (360, 640), (2000, 3000), (30, 20_000)])
@pytest.mark.parametrize("name", ["oht_t", "oht_b"])
def test_no_tile_is_larger_than_a_scene_that_is_taken_whole(size, name):
    spec = lfr.create_model(name).spec
    (whole,), tiles = default_tiles((128, 128), spec), default_tiles(size, spec)
    assert max(map(area, tiles)) < area(whole)
    assert sum(map(area, tiles)) < 1.18 * math.prod(size)


@given(
    size=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    margin=st.integers(0, 12),
    side=st.integers(40, 200),
    multiple=st.sampled_from([1, 3, 8]),
)
def test_tiles_are_of_one_size_fit_their_room_and_keep_their_margins(size, margin, side, multiple):
    spec = ModelSpec(tile_margin=margin, size_multiple=multiple, working_values=256)
    tiles = default_tiles(size, spec, (1, 1), room=2 * 1024 * side**2)
    (padded,) = {tuple(multiple * math.ceil((s.stop - s.start) / multiple) for s, _ in tile) for tile in tiles}
    assert math.prod(padded) <= side**2
    assert sum(area(tile, "kept") for tile in tiles) == math.prod(size)
    for tile in tiles:
        for (seen, kept), length in zip(tile, size, strict=True):
            assert seen.start <= max(0, kept.start - margin) and min(length, kept.stop + margin) <= seen.stop <= length


def test_an_output_too_large_for_memory_is_refused_before_any_work():
    model = Function(doubled, scale=10_000)
    with pytest.raises(MemoryError, match="views="):
        lfr.restore(torch.rand(5, 5, 3, 20, 30), model)
    assert model.shapes == []


def test_running_out_of_memory_shrinks_the_tiles():
    def model_with_room_for(pixels):
        def run(x):
            if x.shape[-2] * x.shape[-1] > pixels:
                raise torch.OutOfMemoryError
            return doubled(x + 0 * ops.frame_mean(x)[..., None, None])

        return Function(run, scale=2, color="any", tile_margin=2)

    x = torch.rand(2, 3, 3, 70, 90)
    with pytest.warns(UserWarning, match="short of memory"):
        assert torch.equal(lfr.restore(x, model_with_room_for(900)).data, doubled(x))
    with pytest.raises(MemoryError, match="even on 8-pixel tiles"):
        lfr.restore(x, model_with_room_for(10))


@pytest.mark.parametrize("spec", [{}, {"tiled": False}, {"patch": 8, "tile_margin": 2}, {"scale": None}])
def test_running_out_of_main_memory_is_a_memory_error(spec):
    with pytest.raises(MemoryError, match="views="):
        lfr.restore(
            torch.rand(2, 3, 1, 9, 10), Function(lambda x: torch.empty(2**58), **{"scale": 1} | spec), device="cpu"
        )


def test_tiles_that_free_memory_has_shrunk_are_announced(monkeypatch):
    x, model = torch.rand(2, 3, 1, 60, 70), Function(doubled, scale=2, tile_margin=2)
    monkeypatch.setattr("lfrestore.inference.tiled_runner.available_bytes", lambda _: 2**26)
    with pytest.warns(UserWarning, match="short of memory.*tile="):
        lfr.restore(x, model)
    with warnings.catch_warnings(action="error"):
        lfr.restore(x, model, tile=16), lfr.restore(x, "bicubic")


@pytest.mark.parametrize("self_ensemble", [False, True])
def test_frame_noise_is_the_same_in_any_tiles(self_ensemble):
    def noisy(x):
        return doubled(frame_noise(x[..., ::2, ::2], 7, 2))

    model = Function(noisy, task="paired", scale=1, size_multiple=2, tile_margin=2)
    x, options = torch.rand(2, 3, 3, 70, 90), {"clamp": False, "self_ensemble": self_ensemble}
    whole = lfr.restore(x, model, **options).data
    torch.testing.assert_close(lfr.restore(x, model, tile=22, **options).data, whole)
    assert not torch.allclose(lfr.restore(x, model, seed=1, **options).data, whole)
    assert whole.std() == pytest.approx(8**-0.5 if self_ensemble else 1, rel=0.03)


def test_a_diffusion_models_tiles_agree_with_its_whole_frame():
    model = lfr.create_model("geodiff_lf_tiny", pretrained=True, steps=[500, 300, 100])
    wet = lfr.data.add_water(lfr.data.example_scene((1, 2), (43, 203)), "coastal")
    whole, tiled = (lfr.restore(wet, model, tile=tile, precision="fp32") for tile in (None, 64))
    assert metrics.psnr(tiled, whole, luma=False) > 52


@pytest.mark.parametrize(
    "draw",
    [
        torch.rand_like,
        lambda x: torch.randn(x.shape),
        lambda x: torch.empty_like(x).normal_(),
        lambda x: torch.distributions.Normal(x, 1).sample(),
        lambda x: F.dropout(x, 0.5),
    ],
)
def test_a_models_own_noise_follows_the_seed_and_spares_the_global_generator(draw):
    def noisy(x):
        noise = draw(x)
        assert torch.equal(torch.get_rng_state(), before)
        return noise

    x, model = torch.rand(2, 3, 3, 6, 7), Function(noisy, task="paired", scale=1)
    before = torch.get_rng_state()
    first, again, other = (lfr.restore(x, model, seed=seed, device="cpu").data for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("name", ["oht_t", "geodiff_lf_tiny"])
def test_building_a_model_by_name_spares_the_global_generator(name):
    x = torch.rand(1, 2, 3, 8, 9)
    before = torch.get_rng_state()
    lfr.restore(x, name)
    assert torch.equal(torch.get_rng_state(), before)


def test_threads_share_a_model_that_keeps_state_and_is_in_training_mode():
    def forgetful(x):
        model.kept = x
        time.sleep(0.005)
        return model.kept + model.training + torch.rand_like(x) / 8

    model, scenes = Function(forgetful, task="paired", scale=1), list(torch.rand(8, 2, 3, 3, 6, 7))
    alone = [lfr.restore(scene, model).data for scene in scenes]
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(lambda scene: lfr.restore(scene, model).data, scenes)), alone)
    assert model.training


@needs_gpu
def test_really_running_out_of_gpu_memory():
    x = torch.rand(5, 5, 1, 400, 400)
    model = lfr.create_model("oht_t", pretrained=True)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    try:
        assert lfr.restore(x, model, tile=400).size == (1600, 1600)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(
    ("x", "model", "options", "error", "message"),
    [
        (torch.full((1, 2, 1, 4, 5), torch.nan), "bicubic", {}, ValueError, "NaN"),
        (torch.full((1, 2, 1, 4, 5), 255.0), "bicubic", {}, ValueError, r"\[0, 1\]"),
        (torch.rand(1, 1, 1, 4, 5), "plane_sweep", {}, ValueError, "two views"),
        (torch.rand(1, 2, 1, 4, 5), "oht_s", {}, ValueError, "no weights ship"),
        (torch.rand(1, 2, 1, 4, 5), "bicubic", {"tile": 0}, ValueError, "tile"),
        (torch.rand(1, 2, 1, 4, 5), "bicubic", {"device": "cuda:99"}, ValueError, "not available"),
        (torch.rand(1, 2, 1, 4, 5), "bicubic", {"precision": "fp8"}, ValueError, "precision"),
        (torch.rand(1, 2, 1, 4, 5), Function(doubled, scale=3), {}, ValueError, "must turn shape"),
        (torch.rand(1, 2, 1, 4, 5), Function(lambda x: x / 0), {}, FloatingPointError, "infinite"),
    ],
)
def test_what_cannot_work_is_explained(x, model, options, error, message):
    with pytest.raises(error, match=message):
        lfr.restore(x, model, **options)


@pytest.fixture(scope="module")
def boxes(real_data):
    truth = lfr.load(real_data / "scenes/boxes", views=(5, 5)).data[..., 128:384, 96:416]
    small = ops.resize(truth, 1 / 4)
    return small, truth, lfr.restore(small, "oht_t", precision="fp32")


def test_tiles_do_not_show_on_a_real_scene(boxes):
    small, truth, whole = boxes
    tiled = lfr.restore(small, "oht_t", precision="fp32", tile=48)
    assert metrics.psnr(tiled, truth) == pytest.approx(metrics.psnr(whole, truth).item(), abs=0.02)
    assert metrics.psnr(tiled, whole) > 55


def test_default_precision_on_a_real_scene(boxes):
    small, truth, exact = boxes
    default = lfr.restore(small, "oht_t")
    assert metrics.psnr(default, truth) == pytest.approx(metrics.psnr(exact, truth).item(), abs=0.01)
    assert metrics.psnr(default, truth) > metrics.psnr(lfr.restore(small, "bicubic"), truth) + 3
