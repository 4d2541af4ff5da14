import pytest
import torch

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.inference import for_sequence


@pytest.fixture(scope="module")
def frames():
    """Two frames of one place. A bright fish swims into the second's right edge."""
    still = lfr.data.add_water(lfr.data.example_scene((1, 1), (48, 160)), "coastal").data
    fish = still.clone()
    fish[..., 8:40, -24:] = torch.tensor([0.95, 0.8, 0.3])[:, None, None]
    return still, fish


@pytest.mark.parametrize("name", ["gray_world", "stretch", "sea_thru", "geodiff_lf_tiny"])
def test_what_stays_still_does_not_flicker(frames, name):
    def flicker(model):
        first, second = (lfr.restore(frame, model).data[..., :48] for frame in frames)
        return (first - second).abs().mean()

    model = lfr.create_model(name, pretrained=True)
    assert flicker(for_sequence(model, iter(frames))) < 0.1 / 255 < 1 / 255 < flicker(model)


@pytest.mark.parametrize("name", ["gray_world", "fusion", "sea_thru", "geodiff_lf_tiny"])
def test_a_sequence_of_one_frame_is_that_frame_alone(name):
    wet = lfr.data.add_water(lfr.data.example_scene((2, 3), (37, 50)), "ocean")
    model = lfr.create_model(name, pretrained=True)
    shared, alone = (lfr.restore(wet, each, precision="fp32").data for each in (for_sequence(model, [wet]), model))
    torch.testing.assert_close(shared, alone, atol=1e-4, rtol=0)


def test_no_frames_and_a_model_without_statistics_are_refused(frames):
    with pytest.raises(ValueError, match="got none"):
        for_sequence("stretch", [])
    with pytest.raises(ValueError, match="no colour statistics"):
        for_sequence("bicubic", frames)


def test_the_command_shares_statistics_and_passes_over_a_damaged_frame(frames, tmp_path, capsys):
    for index, frame in enumerate(frames):
        lfr.save(frame, tmp_path / f"in/{index}.png")
    (tmp_path / "in/2.png").write_bytes(b"\x89PNG cut short")
    with pytest.raises(SystemExit, match="1"):
        main([*f"restore {tmp_path}/in --grid 1x1 -o {tmp_path}/out --model stretch --sequence".split()])
    first, second = (lfr.load(tmp_path / f"out/{index}.png").data[..., :48] for index in range(2))
    assert torch.equal(first, second) and "1 of 3 inputs" in capsys.readouterr().err
