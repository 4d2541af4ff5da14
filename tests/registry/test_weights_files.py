"""What `weights=` takes, and what `save_model` refuses."""

import pytest
import safetensors.torch
import torch
from torch import nn

import lfrestore as lfr


@lfr.register_model("two_layers", "paired")
class TwoLayers(nn.Module):
    def __init__(self, width=3, gain=1.0, sizes=(1, 2)):
        super().__init__()
        self.gain, self.body = gain, nn.Sequential(nn.Linear(2, width), nn.ReLU(), nn.Upsample(sizes))


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_a_plain_safetensors_state_dict_loads_strictly(tmp_path, metadata):
    state, path = TwoLayers(5).state_dict(), tmp_path / "plain.safetensors"
    safetensors.torch.save_file({f"module.{key}": x for key, x in state.items()}, path, metadata)
    torch.testing.assert_close(lfr.create_model("two_layers", width=5, weights=path).state_dict(), state)
    with pytest.raises(ValueError, match="2 of another shape"):
        lfr.create_model("two_layers", weights=path)


@pytest.mark.parametrize("name", ["two_layers", "nets/mine.py:two_layers"])
def test_a_checkpoint_without_a_record_gives_its_moving_average(tmp_path, name):
    weights, average = TwoLayers(4).state_dict(), TwoLayers(4).state_dict()
    recipe = {"model": name, "arguments": {"width": 4}}
    torch.save({"recipe": recipe, "learner": {"model": weights, "average": average}}, tmp_path / "checkpoint.pt")
    torch.testing.assert_close(lfr.load_model(tmp_path / "checkpoint.pt").state_dict(), average)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.body.__setitem__(0, nn.Linear(2, 7)), r"layer body\.0 is Linear.*7"),
        (lambda model: model.body.__setitem__(1, nn.GELU()), "GELU.*would be ReLU"),
        (lambda model: model.register_buffer("extra", torch.ones(2)), "tensor extra.*would be missing"),
        (lambda model: setattr(model, "gain", 2.0), r"gain is 2\.0, and would be 1\.0"),
    ],
)
def test_a_model_that_its_record_would_not_rebuild_is_not_saved(tmp_path, change, message):
    model = TwoLayers()
    random_state = torch.get_rng_state()
    lfr.save_model(model, tmp_path / "whole.safetensors")
    assert torch.equal(torch.get_rng_state(), random_state)
    change(model)
    with pytest.raises(ValueError, match=message):
        lfr.save_model(model, tmp_path / "changed.safetensors")
    assert not (tmp_path / "changed.safetensors").exists()


def test_arguments_that_json_would_change_are_refused(tmp_path):
    build = lfr.register_model("by_number", "paired")(lambda widths: nn.Linear(widths[1], 1))
    with pytest.raises(ValueError, match="could not be rebuilt"):
        lfr.save_model(build({1: 4}), tmp_path / "w.safetensors")
