import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from lfrestore import ops
from lfrestore.data import SceneSettings, SyntheticDataset, render_scenes, texture_bank
from lfrestore.utils.random import BatchRandom


@pytest.fixture(scope="module")
def textures():
    return texture_bank(5)


def test_a_seed_gives_one_scene_and_leaves_global_randomness_alone(textures):
    state = torch.get_rng_state()
    first, again, other = (render_scenes(2, (2, 3), (16, 24), seed=seed, textures=textures) for seed in (1, 1, 2))
    assert torch.equal(first.views, again.views) and not torch.equal(first.views, other.views)
    assert torch.equal(torch.get_rng_state(), state)
    assert 0 <= first.views.min() < first.views.max() <= 1


@pytest.mark.parametrize("curved", [0, 1])
def test_every_views_disparity_leads_to_the_same_point_in_the_centre_view(textures, curved):
    """On one surface nothing is hidden, so this holds exactly."""
    settings = SceneSettings(layers=1, disparity=(3, 3), curved=curved)
    scenes = render_scenes(4, (3, 4), (40, 48), textures=textures, settings=settings)
    ys, xs = np.mgrid[8:32, 8:40]
    assert scenes.center_disparity.std((1, 2)).min() > 0
    assert (scenes.center_disparity.diff(n=2).abs().max() > 1e-4) == bool(curved)
    assert scenes.center_disparity.abs().max() <= 3
    for b, u, v in np.ndindex(4, 3, 4):
        d = scenes.disparity[b, u, v].numpy()[ys, xs]
        place = [ys + d * (u - 1), xs + d * (v - 2)]
        in_centre = ndimage.map_coordinates(
            np.pad(scenes.center_disparity[b], 16, "reflect", reflect_type="odd"), np.add(place, 16)
        )
        np.testing.assert_allclose(in_centre, d, atol=1e-5)


def test_views_line_up_except_where_a_nearer_layer_hides_them(textures):
    scenes = render_scenes(8, (3, 5), (48, 64), textures=textures, settings=SceneSettings(disparity=(4, 4)), luma=True)
    centre = scenes.center_disparity
    inner = ..., slice(8, -8), slice(8, -8)
    errors = (ops.warp_to_center(scenes.views, centre) - scenes.views[:, 1:2, 2:3]).abs()[inner]
    nearer_by = (ops.warp_to_center(scenes.disparity[:, :, :, None], centre) - centre[:, None, None, None])[inner]
    assert errors[nearer_by.abs() < 1e-3].mean() < 0.01
    assert errors[nearer_by > 1].mean() > 0.05
    assert centre.abs().max() <= 4


def test_photographs_become_textures(tmp_path):
    Image.new("RGB", (50, 40), (255, 0, 0)).save(tmp_path / "red.png")
    bank = texture_bank(5, tmp_path)
    assert [torch.allclose(texture.mean((1, 2)), torch.tensor([1.0, 0, 0]), atol=1e-4) for texture in bank].count(
        True
    ) == 3
    with pytest.raises(FileNotFoundError, match="no images"):
        texture_bank(5, tmp_path / "none")


def test_batches_keep_disparity_true_when_they_reverse_the_views(textures):
    source = SyntheticDataset(
        task="disparity", patch=40, textures=textures, scenes=SceneSettings(layers=1, disparity=(3, 3))
    )
    views, truth = source.fetch(BatchRandom(0, 6, textures.device), (3, 4))()
    agreement = [ops.occlusion_maps(views, sign * truth).mean((1, 2, 3, 4, 5)) for sign in (1, -1)]
    assert (agreement[0] > agreement[1]).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_renders_the_same_scene(textures):
    here, there = (render_scenes(2, textures=textures, device=device).views for device in ("cpu", "cuda"))
    assert there.is_cuda and (there.cpu() - here).abs().mean() < 1e-4
