import pytest
import torch

import lfrestore as lfr
from lfrestore import ops


class Shear(torch.nn.Module):
    """Gives another answer for any other order of the views."""

    spec = lfr.ModelSpec("paired", scale=1, color="any")

    def forward(self, x):
        return (x + x.roll((1, 1), (1, 2)) * torch.linspace(0, 1, x.shape[2])[:, None, None, None]) / 2


@pytest.fixture(scope="module")
def scene():
    settings = lfr.data.SceneSettings(disparity=(2, 2))
    return lfr.data.render_scenes(1, (4, 5), (80, 96), seed=3, settings=settings)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_axis_is_corrected_and_views_keep_their_order(scene, axis):
    views = scene.views[0]
    with pytest.warns(lfr.OrientationWarning, match="mirrored"):
        restored = lfr.restore(views.flip(axis), Shear())
    torch.testing.assert_close(restored.data, Shear()(views[None])[0].flip(axis))
    kept = lfr.restore(views.flip(axis), Shear(), orientation="keep")
    torch.testing.assert_close(kept.data, Shear()(views.flip(axis)[None])[0])


@pytest.mark.filterwarnings("ignore::lfrestore.OrientationWarning")
def test_disparity_stays_on_the_given_centre_view_of_an_even_grid(scene):
    truth = scene.disparity[0].flip(0)[2, 2]
    estimate = lfr.restore(scene.views[0].flip(0), "plane_sweep").disparity
    assert (estimate - truth).abs().median() < 0.05


def test_weak_evidence_changes_nothing(scene):
    still = scene.views[0, :1, :1].expand(5, 5, -1, -1, -1)
    for views in (torch.rand(5, 5, 1, 64, 64), still + 0.02 * torch.randn(still.shape), scene.views[0, :1]):
        assert lfr.survey(lfr.LightField(views)).orientation == "unclear"
    assert lfr.survey(lfr.LightField(scene.views[0].flip(0, 1))).orientation == "consistent"


def test_the_survey_finds_the_disparity_range_and_dark_corners(scene):
    views = scene.views[0].clone()
    views[0, 0] *= 0.2
    found = lfr.survey(lfr.LightField(views))
    assert (found.dark_views, found.bright_grid) == ([(0, 0)], (3, 3))
    truth = scene.center_disparity.quantile(torch.tensor([0.02, 0.98]))
    torch.testing.assert_close(torch.tensor(found.disparity), truth, atol=0.3, rtol=0)


@pytest.mark.parametrize("name", ["boxes", "general_11", "lytro_2067", "lego_knights", "Tarot Cards S", "dice"])
def test_real_scenes(real_data, name):
    found = lfr.survey(lfr.load(real_data / "scenes" / name, views=(5, 5)))
    assert found.orientation.endswith("reversed" if name == "dice" else "consistent")
    assert (max(map(abs, found.disparity)) > 6) == (name == "dice")


@pytest.mark.filterwarnings("ignore::lfrestore.OrientationWarning")
def test_mirroring_boxes_costs_nothing(real_data):
    sharp = lfr.load(real_data / "scenes/boxes", views=(3, 3)).data[..., 128:384, 128:384]
    plain, *mirrored = (
        lfr.metrics.psnr(lfr.restore(ops.resize(views, 1 / 4), "oht_t"), views)
        for views in (sharp, sharp.flip(0), sharp.flip(1))
    )
    assert max(abs(score - plain) for score in mirrored) < 0.02
