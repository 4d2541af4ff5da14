import pytest
import torch
import torch.nn.functional as F

import lfrestore as lfr
from lfrestore.geometry.disparity import disparity_or_estimate


@pytest.mark.parametrize(("disparity", "brightness"), [(1.3, 1.0), (11.0, 0.1)])
def test_an_estimate_holds_past_the_default_range_and_for_dark_uneven_views(disparity, brightness):
    size = 72, 88
    picture = F.interpolate(torch.rand(1, 3, 24, 30), size, mode="bilinear").expand(1, 2, 3, -1, -1, -1)
    views = lfr.ops.warp_to_center(picture, torch.full((1, *size), -disparity))[0]
    views = views * brightness * torch.linspace(0.8, 1, 6).view(2, 3, 1, 1, 1)
    estimate = disparity_or_estimate(lfr.LightField(views))
    assert lfr.metrics.badpix(estimate, torch.full(size, disparity), 0.15) < 2
