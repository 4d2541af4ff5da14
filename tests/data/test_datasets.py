"""The datasets and augmentations, as a plain PyTorch loop uses them."""

import pickle
import runpy
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import lfrestore as lfr
from lfrestore import ops
from lfrestore.data import PatchDataset, SyntheticDataset, cache, hflip, random_flip_rotate, rotate90, vflip
from lfrestore.degradations import Downsample, Noise, Water

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def scene():
    return lfr.data.example_scene((3, 5), (40, 48))


@pytest.fixture(params=["patches", "synthetic"])
def make(request, scene):
    common = {"patch": 6, "scale": 2, "views": (3, 5), "length": 6}
    if request.param == "patches":
        return lambda **settings: PatchDataset(scene, **common, **settings)
    return lambda **settings: SyntheticDataset(textures=torch.rand(2, 3, 32, 32), **common, **settings)


def epoch(dataset, **settings):
    return torch.cat([target for _, target in DataLoader(dataset, 3, **settings)])


def test_workers_and_epochs_never_repeat_a_sample_and_torchs_seed_repeats_them_all(make):
    dataset, runs = make(), []
    for _ in range(2):
        torch.manual_seed(1)
        runs.append(torch.cat([epoch(dataset, num_workers=2), epoch(dataset, num_workers=2)]))
    assert runs[0].shape == (12, 3, 5, 1, 12, 12) and len(runs[0].unique(dim=0)) == 12
    assert torch.equal(*runs)


def test_a_seeded_sample_depends_on_its_index_and_epoch_alone(make):
    dataset = make(seed=3, degradation=[Downsample(2), Noise(5)])
    first = epoch(dataset)
    assert torch.equal(epoch(pickle.loads(pickle.dumps(dataset)), num_workers=2), first)
    assert torch.equal(dataset[-1][1], first[5]) and len(list(dataset)) == 6
    dataset.set_epoch(1)
    assert not torch.equal(epoch(dataset), first)


def test_scenes_that_spilled_to_disk_survive_pickling(scene, monkeypatch):
    monkeypatch.setattr(cache, "available_bytes", lambda _: 0)
    dataset = PatchDataset(scene, patch=4, seed=0)
    torch.testing.assert_close(pickle.loads(pickle.dumps(dataset))[1], dataset[1], atol=0, rtol=0)


def test_the_luma_is_what_basiclfsrs_loader_reads(real_data):
    path = next((real_data / "basiclfsr/data_for_training").rglob("*.h5"))
    with h5py.File(path) as file:
        mosaics = [torch.from_numpy(np.array(file[key])).T.float() for key in ("Lr_SAI_y", "Hr_SAI_y")]
    stored = [x.unflatten(1, (5, -1)).unflatten(0, (5, -1)).permute(0, 2, 1, 3)[:, :, None] for x in mosaics]
    sample = PatchDataset(path, scale=2, reverse_views=False)[0]
    errors = [
        max((rotate90(flip(theirs), turns) - ours).abs().max() for theirs, ours in zip(stored, sample, strict=True))
        for turns in range(4)
        for flip in (hflip, torch.clone)
    ]
    assert min(errors) < 1e-5


def test_noise_is_added_to_rgb_before_luma_is_taken():
    dataset = PatchDataset(torch.full((2, 3, 3, 40, 44), 0.5), degradation=Noise(15), seed=0)
    noisy, clean = dataset[0]
    assert (noisy - clean).std() == pytest.approx(15 / 255 * np.linalg.norm([65.481, 128.553, 24.966]) / 255, rel=0.05)


def test_water_gets_each_patchs_disparity(scene):
    wet, clear = PatchDataset(scene, patch=16, task="paired", degradation=Water("III"))[0]
    assert wet.shape == clear.shape == (3, 5, 3, 16, 16) and wet[:, :, 0].mean() < clear[:, :, 0].mean()


def test_folders_pairs_and_light_fields_in_memory_give_the_same_samples(scene, tmp_path):
    targets = [scene.data, scene.data.flip(2)]
    inputs = [x[..., ::2, ::2] for x in targets]
    for index in range(2):
        lfr.save(inputs[index], tmp_path / f"small{index}/a.npy")
        lfr.save(targets[index], tmp_path / f"large{index}/a.npy")
    folders = [[tmp_path / f"{kind}{index}" for index in range(2)] for kind in ("small", "large")]
    expected = list(PatchDataset(folders[0], reference=folders[1], patch=4, seed=0, length=5))
    assert expected[0][1].shape == (3, 5, 1, 8, 8)
    for data, reference in (
        (inputs, targets),
        (dict(enumerate(zip(inputs, targets, strict=True))), None),
        (torch.utils.data.TensorDataset(torch.stack(inputs), torch.stack(targets)), None),
    ):
        torch.testing.assert_close(list(PatchDataset(data, reference=reference, patch=4, seed=0, length=5)), expected)


def test_scenes_with_fewer_views_are_left_out_so_that_samples_stack():
    with pytest.warns(UserWarning, match="leaving out 1 scenes, such as item 0"):
        dataset = PatchDataset([torch.rand(2, 2, 3, 16, 20), torch.rand(3, 4, 3, 16, 20)], patch=4, length=6)
    assert epoch(dataset).shape == (6, 3, 4, 1, 16, 16)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": []}, "at least one"),
        ({"data": iter([])}, "__len__"),
        ({"data": [torch.rand(3, 3, 3, 8, 8) * 255]}, "item 0.*values in"),
        ({"views": (7, 7)}, "too few views"),
        ({"views": 5}, r"a pair \(U, V\)"),
        ({"patch": 0}, "patch must be"),
        ({"task": "paired"}, "reference="),
        ({"scale": 2, "degradation": Downsample(4)}, "shrinks by 4"),
    ],
)
def test_mistakes_are_explained(scene, settings, message):
    with pytest.raises(ValueError, match=message):
        PatchDataset(**{"data": scene} | settings)


@pytest.mark.parametrize("augment", [hflip, vflip, rotate90, lambda x: rotate90(x, -1)])
def test_augmentations_keep_the_disparity_true(scene, augment):
    aligned = ops.warp_to_center(scene.data[None], scene.disparity[None])[0]
    after = ops.warp_to_center(augment(scene.data)[None], augment(scene.disparity)[None])[0]
    torch.testing.assert_close(after, augment(aligned), atol=1e-4, rtol=0)


def test_a_rotation_is_that_of_the_mosaic_and_random_ones_keep_shapes():
    def mosaic(x):
        return x[:, :, 0].transpose(1, 2).flatten(2).flatten(0, 1)

    x = torch.rand(2, 3, 1, 4, 5)
    assert all(torch.equal(mosaic(rotate90(x, turns)), mosaic(x).rot90(turns)) for turns in range(4))
    for views, count in ((torch.rand(3, 3, 1, 4, 4), 8), (torch.rand(3, 3, 1, 4, 5), 4), (x, 4)):
        drawn = torch.stack([torch.stack(random_flip_rotate(views, views + 1)) for _ in range(100)])
        assert len(drawn.unique(dim=0)) == count and torch.equal(drawn[:, 0] + 1, drawn[:, 1])


def test_the_plain_loop_example_beats_bicubic(tmp_path, monkeypatch):
    scenes = lfr.data.render_scenes(3, (2, 3), (64, 80), textures=lfr.data.texture_bank(4)).views
    for index, views in enumerate(scenes):
        lfr.save(views, tmp_path / f"d/{'training' if index else 'test'}/{index}.npy")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["plain_loop.py", "d", "16"])
    runpy.run_path(str(EXAMPLES / "plain_loop.py"), run_name="__main__")
    bicubic, ours = lfr.evaluate(["bicubic", "my_net.safetensors"], "d", views=(2, 3), scale=2).runs
    assert ours.mean["psnr"] > bicubic.mean["psnr"] + 0.3
    assert len((EXAMPLES / "plain_loop.py").read_text().splitlines()) <= 25
