import numpy as np
import pytest
import torch

import lfrestore as lfr
from benchmarks.plain_water import under_plain_water
from lfrestore.geometry.nearness import estimate_nearness
from lfrestore.models.classical import Stretch
from lfrestore.models.sea_thru import SeaThru
from lfrestore.ops import resize


def test_stretch_is_numpys_percentiles_of_the_centre_view():
    views = 0.2 + 0.5 * torch.rand(2, 3, 3, 21, 34) ** 2
    low, high = np.percentile(views[1, 1].numpy(), [0.5, 99.5], (1, 2), keepdims=True)
    expected = ((views.numpy() - low) / (high - low)).clip(0, 1)
    np.testing.assert_allclose(lfr.restore(views, "stretch", tile=8).data, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["stretch", "fusion", "sea_thru"])
@pytest.mark.parametrize("level", [0.0, 0.4, 1.0])
def test_a_blank_frame_stays_blank(name, level):
    restored = lfr.restore(torch.full((1, 2, 3, 20, 28), level), name).data
    assert restored.std((3, 4)).max() < 1e-3


def test_nearness_follows_the_true_disparity_whichever_way_the_views_are_numbered():
    scenes = lfr.data.render_scenes(1, (3, 5), (72, 96), seed=3)
    disparity = scenes.disparity[0]
    wet = under_plain_water(scenes.views[0], disparity, "blue")
    found, backwards = (estimate_nearness(views).maps for views in (wet, wet.flip(0, 1)))
    assert np.corrcoef(found.flatten(), disparity.flatten())[0, 1] > 0.8
    assert (found - backwards.flip(0, 1)).abs().mean() < 0.02


def test_sea_thru_needs_parallax_to_even_out_one_texture_at_two_distances():
    """Its assumptions hold here: every distance has the same mean colour, and some black."""
    near, far = (resize(torch.rand(3, 30, 40), 3).sub(0.2).mul(1.4).clamp(0, 1) for _ in range(2))
    clear, disparity = torch.empty(3, 5, 3, 72, 96), torch.zeros(3, 5, 72, 96)
    for u, v in np.ndindex(3, 5):
        clear[u, v] = far[:, :72, :96]
        clear[u, v, :, 12 - u : 60 - u, 20 - v : 80 - v] = near[:, :48, :60]
        disparity[u, v, 12 - u : 60 - u, 20 - v : 80 - v] = 1
    wet = under_plain_water(clear, disparity, "blue")
    among, alone = (lfr.restore(wet, "sea_thru", views=views).center for views in (None, (1, 1)))
    errors = [(view - clear[1, 2]).square().mean() for view in (among, alone, wet[1, 2])]
    assert 4 * errors[0] < errors[1] < errors[2]


def test_impossible_arguments_are_refused():
    with pytest.raises(ValueError, match="percentage"):
        Stretch(50)
    with pytest.raises(ValueError, match="near < far"):
        SeaThru(3, 1)
