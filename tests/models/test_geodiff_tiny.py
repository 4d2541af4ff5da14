import pytest
import torch

import lfrestore as lfr
from benchmarks import underwater
from benchmarks.plain_water import under_plain_water
from lfrestore.models.classical import Stretch
from lfrestore.models.geodiff import tiny
from lfrestore.models.geodiff.vivid import Vivid


@pytest.fixture(scope="module")
def model():
    return lfr.create_model("geodiff_lf_tiny", pretrained=True)


@pytest.fixture(scope="module")
def wet():
    scenes = lfr.data.render_scenes(1, (3, 2), (72, 104), seed=3)
    return under_plain_water(scenes.views[0], scenes.disparity[0], "green")


def mean_psnr(model, inputs, references):
    scores = [underwater.psnr(underwater.restored(x, model), y) for x, y in zip(inputs, references, strict=True)]
    return sum(scores) / len(scores)


def test_it_beats_the_stretch_on_real_pairs_and_spares_good_photographs(model, real_data):
    # Every eighth pair lies in the tuning half.
    pairs = [
        underwater.photographs(real_data / "underwater/UIEB" / name, slice(0, None, 8)) for name in ("raw", "reference")
    ]
    assert mean_psnr(model, *pairs) > mean_psnr(lfr.create_model("stretch"), *pairs) + 0.5
    dry = underwater.photographs(real_data / "photos/kodak", slice(0, None, 6))
    assert mean_psnr(model, dry, dry) > 25


def test_copies_of_one_view_give_what_it_gives_alone(model, wet):
    alone, copies = (lfr.restore(wet[1, 1].expand(*grid, -1, -1, -1), model).center for grid in ((1, 1), (3, 2)))
    assert (alone - copies).abs().mean() < 1 / 255


def test_its_own_tiles_do_not_show(model, wet, monkeypatch):
    whole = lfr.restore(wet, model, precision="fp32").data
    monkeypatch.setitem(tiny._PIXELS_AT_ONCE, "cpu", 1)
    assert 0 < (lfr.restore(wet, model, precision="fp32", device="cpu").data - whole).abs().max() < 2 / 255


@pytest.mark.parametrize("level", [0.0, 0.4, 1.0])
def test_a_blank_frame_is_left_alone(model, level):
    restored = lfr.restore(torch.full((1, 1, 3, 24, 40), level), model).data
    assert (restored - level).abs().max() < 0.02


def test_a_channel_of_noise_is_not_stretched_into_false_colour():
    cleared = torch.rand(1, 1, 1, 24, 40).expand(-1, -1, 3, -1, -1)
    given = 0.2 + 0.5 * cleared
    given[:, :, 0] = 0.03 * torch.rand(24, 40)
    vivid, stretched = Vivid.fitted(given, cleared, torch.ones(1))(given, cleared), Stretch()(given[None])[0]
    assert vivid.std(2).mean() < 0.1 * stretched.std(2).mean()
