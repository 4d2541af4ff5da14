import runpy
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import torch

import lfrestore as lfr
from lfrestore import ops
from lfrestore.cli import main
from lfrestore.data import cache as store
from lfrestore.training import Recipe
from lfrestore.training.distributed import DistributedContext
from lfrestore.training.loader import BatchLoader

EXAMPLE = Path(__file__).parents[2] / "examples/my_net.py"


def batches(spec, scratch, steps=1, **settings):
    loader = BatchLoader(Recipe(**settings), spec, DistributedContext("cpu"), scratch)
    drawn = loader.steps(0)
    result = [torch.cat(part) for part in zip(*(next(drawn)[0] for _ in range(steps)), strict=True)]
    drawn.close()
    loader.close()
    return result


@pytest.fixture(scope="module")
def scenes():
    return lfr.data.render_scenes(4, (3, 3), (48, 56), settings=lfr.data.SceneSettings(layers=2, disparity=(2, 2)))


def test_turns_and_reversals_keep_a_crops_disparity_true(tmp_path):
    views = torch.stack([ops.resize(torch.rand(1, 20, 24), 3).clamp(0, 1)] * 9).unflatten(0, (3, 3))
    for u in range(3):
        for v in range(3):
            views[u, v] = views[u, v].roll((-2 * (u - 1), -2 * (v - 1)), (1, 2))
    lfr.save(lfr.LightField(views, torch.full((60, 72), 2.0)), tmp_path / "d/a.h5")
    x, disparity = batches(lfr.ModelSpec("disparity", 1), tmp_path, data=tmp_path / "d", patch=16, batch=32)
    assert set(disparity.unique().tolist()) == {-2, 2}
    aligned = ops.warp_to_center(x, disparity)[..., 2:-2, 2:-2]
    torch.testing.assert_close(aligned, aligned[:, 1:2, 1:2].expand_as(aligned))


def test_pairs_are_cut_and_turned_alike_and_test_folders_stay_out(tmp_path):
    small = torch.rand(2, 3, 3, 14, 17)
    for root, views in {"in": small, "gt": small.repeat_interleave(2, -1).repeat_interleave(2, -2)}.items():
        lfr.save(views, tmp_path / root / "Set/training/a.npz")
        lfr.save(torch.rand_like(views), tmp_path / root / "Set/test/a.npz")
    settings = {"data": tmp_path / "in", "reference": tmp_path / "gt", "patch": 6}
    x, target = batches(lfr.ModelSpec(scale=2, color="rgb"), tmp_path, 3, **settings)
    assert x.shape == (24, 2, 3, 3, 6, 6) and torch.equal(x, target[..., ::2, ::2])
    with pytest.raises(ValueError, match="not 3 times"):
        batches(lfr.ModelSpec(scale=3), tmp_path, **settings)


def test_a_set_that_memory_cannot_hold_gives_the_same_batches(tmp_path, scenes, monkeypatch):
    for index, views in enumerate(scenes.views):
        lfr.save(views, tmp_path / f"d/scene{index}.mat")
    settings = {"data": tmp_path / "d", "patch": 8}
    expected = batches(lfr.ModelSpec(scale=2), tmp_path / "scratch", 2, **settings)
    assert not (tmp_path / "scratch").exists()
    monkeypatch.setattr(store, "available_bytes", lambda _: 250_000)
    torch.testing.assert_close(batches(lfr.ModelSpec(scale=2), tmp_path / "scratch", 2, **settings), expected)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_small_scenes_are_left_out_aloud(tmp_path):
    lfr.save(torch.zeros(3, 3, 1, 10, 40), tmp_path / "d/small.h5")
    lfr.save(torch.ones(3, 3, 1, 40, 44), tmp_path / "d/large.h5")
    with pytest.warns(UserWarning, match=r"leaving out 1 scenes, such as .*small\.h5"):
        assert batches(lfr.ModelSpec(scale=2), tmp_path, data=tmp_path / "d", patch=8)[1].min() > 0.9


def test_each_grid_is_drawn_from_all_the_scenes_that_have_it(tmp_path):
    lfr.save(torch.zeros(2, 2, 1, 16, 20), tmp_path / "d/few.h5")
    lfr.save(torch.ones(3, 3, 1, 16, 20), tmp_path / "d/many.h5")
    settings = {"data": tmp_path / "d", "patch": 8, "batch": 32}
    few, many = (
        batches(lfr.ModelSpec(scale=2), tmp_path, grids=grids, **settings)[1]
        for grids in ({"2x2": 1, "3x3": 1e-9}, {"3x3": 1, "2x2": 1e-9})
    )
    assert few.min() < 0.1 and few.max() > 0.9 and many.min() > 0.9


def test_basiclfsrs_patches_give_its_own_inputs(real_data, tmp_path):
    folder = real_data / "basiclfsr/data_for_training"
    stored = [ops.rgb_to_luma(lfr.load(path, key="Lr_SAI_y").data)[None] for path in folder.rglob("*.h5")]
    turned = torch.cat([ops.symmetry.transform(x, symmetry) for x in stored for symmetry in range(8)])
    x, _ = batches(lfr.ModelSpec(scale=2), tmp_path, data=folder, reverse_views=False)
    assert (x[:, None] - turned).abs().flatten(2).amax(2).amin(1).max() < 1e-5
    assert batches(lfr.ModelSpec(scale=2), tmp_path, data=real_data / "basiclfsr/datasets")[0].shape == x.shape


def test_a_users_task_trains_and_is_scored(tmp_path, scenes):
    lfr.register_task(
        "brightening",
        lambda clean: (clean.views / 2, clean.views),
        metrics={"error": torch.nn.functional.l1_loss},
        lower_is_better=True,
    )
    lfr.register_model("gain", "brightening")(lambda: ops.PlaneConv(3, 3, kernel_size=1))
    lfr.save(scenes.views[0], tmp_path / "d/a.h5")
    settings = {"patch": 8, "textures": 1, "pool": 32, "grids": {"1x2": 1}, "optimizer": "adam", "learning_rate": 0.2}
    model = lfr.train("gain", out=tmp_path / "run", steps=160, validation=tmp_path / "d", **settings)
    assert lfr.evaluate(model, tmp_path / "d").runs[0].mean["error"] < 0.05


def test_the_example_learns_from_the_command_line_and_beats_bicubic(tmp_path, scenes, capsys):
    for index, views in enumerate(scenes.views):
        lfr.save(views, tmp_path / f"d/Set/{'training' if index else 'test'}/{index}.mat")
    (tmp_path / "r.yaml").write_text("{steps: 60, batch: 2, patch: 12, learning_rate: 0.01}")
    model, data, weights = f"{EXAMPLE}:my_net", str(tmp_path / "d"), str(tmp_path / "run/best.safetensors")
    for line in (
        ["train", str(tmp_path / "r.yaml"), "--model", model, "--data", data, "-o", str(tmp_path / "run")],
        ["bench", data, "--model", "bicubic", "--model", model, "--weights", weights, "--views", "3x3"],
    ):
        with pytest.raises(SystemExit, match="0"):
            main(line)
    bicubic, ours = (float(row.split()[1].split("/")[0]) for row in capsys.readouterr().out.splitlines()[-2:])
    assert ours > bicubic + 0.3


def test_the_example_learns_denoising_from_paired_folders(tmp_path, scenes):
    for index, views in enumerate(scenes.views):
        place = f"{'training' if index else 'test'}/scene {index}"
        lfr.save(views, tmp_path / "clean" / place)
        lfr.save((views + 0.08 * torch.randn_like(views)).clamp(0, 1), tmp_path / "noisy" / place)
    folders = {"data": tmp_path / "noisy", "reference": tmp_path / "clean"}
    model = runpy.run_path(str(EXAMPLE))["my_denoiser"]()
    before = lfr.evaluate(model, **folders).runs[0].mean["psnr"]
    lfr.train(model, out=tmp_path / "run", steps=60, batch=2, patch=12, learning_rate=0.01, **folders)
    assert lfr.evaluate(model, **folders).runs[0].mean["psnr"] > before + 3


def test_scenes_with_too_few_views_are_drawn_by_their_area_and_named(tmp_path):
    held = {0.2: (3, 5), 0.4: (2, 3), 0.6: (2, 3), 0.8: (1, 7)}
    for level, grid in held.items():
        lfr.save(torch.full((*grid, 3, 8, 10), level), tmp_path / f"d/{level}.npy")
    recipe = Recipe(data=tmp_path / "d", grids={"3x5": 1}, patch=4, batch=1, accumulate=2)
    with pytest.warns(UserWarning, match="3 of 4 scenes have fewer views"):
        loader = BatchLoader(recipe, lfr.ModelSpec(scale=2, color="rgb"), DistributedContext("cpu"), tmp_path)
    with closing(loader.steps(0)) as steps:
        drawn = [[target for _, target in next(steps)] for _ in range(200)]
    assert all(first.shape == second.shape for first, second in drawn)
    counts = Counter((round(x.mean().item(), 1), tuple(x.shape[1:3])) for x, _ in drawn)
    assert counts.keys() == (held | {0.8: (1, 5)}).items() and all(30 < count < 70 for count in counts.values())
    assert "4 light fields in d (3 with fewer views)" in loader.description
