import copy
import json
import shutil

import diffusers
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers

import lfrestore as lfr
from lfrestore import ops
from lfrestore.cli import main
from lfrestore.models.geodiff import AdaptedUNet, autoencoder
from lfrestore.models.geodiff.adapters import color_statistics
from lfrestore.models.geodiff.norms import ChannelsLastGroupNorm
from lfrestore.training import load_recipe, validation
from lfrestore.weights import read_state

SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A small pipeline in SD-Turbo's folder layout."""
    torch.manual_seed(0)
    root = tmp_path_factory.mktemp("turbo")
    letters = [
        "<|startoftext|>",
        "<|endoftext|>",
        *(c + end for c in "abcdefghijklmnopqrstuvwxyz," for end in ("", "</w>")),
    ]
    (root / "tokenizer").mkdir()
    (root / "tokenizer/vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate(letters)}))
    (root / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    (root / "tokenizer/tokenizer_config.json").write_text('{"tokenizer_class": "CLIPTokenizer"}')
    text = transformers.CLIPTextConfig(
        vocab_size=len(letters),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        bos_token_id=0,
        eos_token_id=1,
    )
    parts = {
        "text_encoder": transformers.CLIPTextModel(text),
        "scheduler": diffusers.EulerDiscreteScheduler(**SCHEDULE),
        "unet": diffusers.UNet2DConditionModel(
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            block_out_channels=(8, 16),
            layers_per_block=1,
            cross_attention_dim=8,
            attention_head_dim=2,
            use_linear_projection=True,
            norm_num_groups=2,
        ),
        "vae": diffusers.AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(4, 4, 8, 8),
            norm_num_groups=2,
        ),
    }
    for name, part in parts.items():
        part.save_pretrained(root / name)
    return root


def turbo(backbone, **settings):
    return lfr.create_model("geodiff_lf", backbone=backbone, width=8, **settings)


def test_a_backbone_with_only_its_half_size_weights(backbone, tmp_path):
    halved = shutil.copytree(backbone, tmp_path / "halved")
    for path in [*halved.glob("*/*.safetensors")]:
        state = {key: tensor.half() for key, tensor in read_state(path).items()}
        safetensors.torch.save_file(state, path.with_suffix(".fp16.safetensors"), {"format": "pt"})
        path.unlink()
    model, x = turbo(backbone, steps=[100]), torch.rand(1, 1, 2, 3, 16, 16)
    with torch.no_grad():
        expected = model.sample(x, seed=0)
        torch.testing.assert_close(turbo(halved, steps=[100]).sample(x, seed=0), expected, atol=0.02, rtol=0)
    lfr.save_model(model, tmp_path / "w.safetensors")
    loaded = lfr.load_model(tmp_path / "w.safetensors", backbone=halved)
    assert {weight.dtype for weight in loaded.parameters()} == {torch.float32}


def disturbed(model):
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.02 * torch.randn_like(weight)
    return model


def test_multi_pattern_convolution_is_five_2d_convolutions():
    layer, x = ops.MultiPatternConv(3), torch.randn(2, 2, 4, 3, 5, 6)

    def over(conv, x, dims):
        moved = x.movedim((3, *dims), (-3, -2, -1))
        y = F.conv2d(moved.flatten(0, 2), conv.weight, conv.bias, padding=1).relu()
        return y.unflatten(0, moved.shape[:3]).movedim((-3, -2, -1), (3, *dims))

    four = [over(conv, x, dims) for conv, dims in zip(layer.planes, [(4, 5), (1, 2), (2, 5), (1, 4)], strict=True)]
    joined = torch.cat([*four, over(layer.across, four[2] + four[3], (4, 5))], 3)
    torch.testing.assert_close(
        layer(x), torch.einsum("buvchw,oc->buvohw", joined, layer.reduction.weight[..., 0, 0]).relu()
    )


@torch.no_grad()
def test_a_new_unet_and_decoder_give_exactly_their_backbones_output(backbone):
    model, (noisy, degraded), prompt = turbo(backbone), torch.randn(2, 2, 2, 3, 4, 5, 7), torch.randn(77, 8)
    unet = diffusers.UNet2DConditionModel.from_pretrained(backbone, subfolder="unet").requires_grad_(False)
    expected = unet(noisy.flatten(0, 2), 300, prompt.expand(12, -1, -1)).sample
    assert torch.equal(model.denoiser(noisy, 300, degraded, torch.randn(2, 21), prompt).flatten(0, 2), expected)
    assert not any(module._forward_hooks for module in model.modules())
    vae, pixels = model.autoencoder.vae, torch.rand(3, 3, 16, 24)
    encoded = model.autoencoder.encode(pixels)
    torch.testing.assert_close(model.autoencoder.decode(encoded.latent, encoded), vae(pixels).sample, atol=1e-4, rtol=0)


def test_the_full_size_unet_takes_an_adapter_after_each_block():
    with torch.device("meta"):
        unet = diffusers.UNet2DConditionModel(
            cross_attention_dim=1024, attention_head_dim=(5, 10, 20, 20), use_linear_projection=True
        )
        adapted, latent = AdaptedUNet(unet, 32), torch.empty(1, 2, 3, 4, 9, 10)
        assert adapted(latent, 500, latent, torch.empty(1, 21), torch.empty(77, 1024)).shape == latent.shape
    assert sum(weight.numel() for weight in unet.parameters()) == 865_910_724
    assert len(adapted.adapters) == 22 + 16


def test_training_moves_every_trainable_weight_and_no_frozen_one_and_saves_only_those(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_PATCHES", 1)
    model = turbo(backbone)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    settings = {"batch": 1, "patch": 32, "grids": {"2x3": 1}, "textures": 1, "optimizer": "adam", "weight_decay": 0}
    lfr.train(model, out=tmp_path, steps=4, **settings)
    moved = {name for name, weight in model.named_parameters() if not torch.equal(weight, before[name])}
    assert moved == {name for name in before if ".unet." not in name and ".vae." not in name}
    assert read_state(tmp_path / "last.safetensors").keys() == moved | {"prompt", "fingerprint"}
    assert torch.load(tmp_path / "checkpoint.pt")["learner"]["model"].keys() == moved | {"prompt", "fingerprint"}
    assert str(backbone).encode() not in (tmp_path / "last.safetensors").read_bytes()

    moved_to = shutil.copytree(
        backbone, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("text_encoder", "tokenizer")
    )
    views = torch.rand(2, 3, 3, 13, 21)
    lfr.save(views, tmp_path / "in.h5")
    line = f"restore {tmp_path}/in.h5 -o {tmp_path}/out.h5 --weights {tmp_path}/last.safetensors --seed 3"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--backbone", str(moved_to)])
    torch.testing.assert_close(lfr.load(tmp_path / "out.h5").data, lfr.restore(views, model, seed=3).data)
    diffusers.UNet2DConditionModel.from_config(model.denoiser.unet.config).save_pretrained(moved_to / "unet")
    with pytest.raises(ValueError, match="another backbone"):
        lfr.load_model(tmp_path / "last.safetensors", backbone=moved_to)


def test_a_missing_backbone_says_how_to_get_it(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"hf download stabilityai/sd-turbo.*--backbone"):
        lfr.create_model("geodiff_lf", backbone=tmp_path)


@pytest.mark.parametrize("steps", [[500, 400, 300, 200, 100], [731, 12], [400]])
@torch.no_grad()
def test_the_sampler_is_diffusers_ddpm(backbone, steps):
    model, views = disturbed(turbo(backbone)), torch.rand(1, 2, 3, 3, 16, 24)
    ours = model.sample(views, steps, seed=5)
    scheduler = diffusers.DDPMScheduler(**SCHEDULE, variance_type="fixed_small", clip_sample=False)
    scheduler.set_timesteps(timesteps=steps)
    pixels, generator = 2 * views - 1, torch.Generator().manual_seed(5)
    encoded = model.autoencoder.encode(pixels.flatten(0, 2))
    latent = encoded.latent.unflatten(0, (1, 2, 3))
    state = scheduler.add_noise(latent, model.noise_predictor(pixels, steps[0]), torch.tensor(steps[0]))
    for step in steps:
        noise = model.denoiser(state, step, latent, color_statistics(pixels), model.prompt)
        state = scheduler.step(noise, step, state, generator).prev_sample
    torch.testing.assert_close(
        2 * ours[0].flatten(0, 1) - 1, model.autoencoder.decode(state.flatten(0, 2), encoded), atol=1e-3, rtol=0
    )
    assert torch.equal(ours, model.sample(views, steps, seed=6)) == (len(steps) == 1)


def test_views_pass_through_the_vae_in_chunks_with_the_same_result_and_gradients(backbone, monkeypatch):
    whole, batch = disturbed(turbo(backbone)), tuple(torch.rand(2, 1, 2, 3, 3, 16, 24))
    chunked, sizes = copy.deepcopy(whole), []
    chunked.autoencoder.vae.decoder.conv_in.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    for model, budget in ((whole, 2**30), (chunked, 2 * 4 * 16 * 24)):
        monkeypatch.setitem(autoencoder._VALUES_AT_ONCE, "cpu", budget)
        torch.manual_seed(1)
        model.training_loss(batch).backward()
    assert set(sizes) == {2}
    torch.testing.assert_close(
        *([w.grad for w in m.parameters() if w.requires_grad] for m in (whole, chunked)), atol=1e-4, rtol=1e-2
    )


def test_each_ablation_changes_the_objective(backbone):
    batch, losses = tuple(torch.rand(2, 1, 2, 2, 3, 16, 16)), set()
    ablations = [{"regularizer": name} for name in ("tucker", "l1", "l2", "ssim", "none")]
    ablations += [{"placement": "noisy"}, {"placement": "estimate"}, {"factors": "separate"}, {"later_steps": 1}]
    ablations += [{"magnified": 1}]
    ablations += [{name: False} for name in ("conv_adapters", "epit_adapters", "detail_skips")]
    for ablation in ablations:
        torch.manual_seed(0)
        losses.add(disturbed(turbo(backbone, **ablation)).training_loss(batch).item())
    assert len(losses) == len(ablations) and all(0 < loss < 10 for loss in losses)
    for settings, message in [({"steps": [100, 500]}, "must fall"), ({"placment": "noisy"}, "did you mean")]:
        with pytest.raises(ValueError, match=message):
            turbo(backbone, **settings)


@pytest.mark.parametrize(
    "name", [f"geodiff_lf{end}" for end in ("", "_paper", "_tiny", "_tiny_autoencoder", "_tiny_guide", "_tiny_detail")]
)
def test_the_recipes_run(backbone, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(validation, "_PATCHES", 1)
    for folder in ("underwater", "clear"):
        lfr.save(torch.rand(2, 3, 3, 20, 24), f"{folder}/scene")
    overrides = [
        "steps=1",
        "batch=1",
        "patch=16",
        "textures=1",
        "pool=0",
        "grids={2x3: 1}",
        *[f"backbone={backbone}"] * ("tiny" not in name),
    ]
    lfr.train(recipe=load_recipe(name, overrides), out="run")
    assert all(weight.isfinite().all() for weight in read_state("run/last.safetensors").values())


def test_the_documented_bench_command_prints_the_papers_columns(backbone, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in ("underwater", "clear"):
        lfr.save(torch.rand(2, 3, 3, 20, 24), f"{folder}/scene")
    lfr.save_model(turbo(backbone, steps=[100]), "best.safetensors")
    line = "bench underwater --reference clear --model fusion --weights best.safetensors --metric psnr --metric ssim"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--backbone", str(backbone), "--metric", "delta_e"])
    table = capsys.readouterr().out
    assert all(word in table for word in ("PSNR", "SSIM", "DELTA_E", "fusion", "geodiff_lf"))


@pytest.mark.parametrize(
    ("stage", "parts"), [("guide", {"guide"}), ("detail", {"autoencoder", "denoiser", "noise_predictor"})]
)
def test_a_stage_trains_its_own_parts(stage, parts):
    model = lfr.create_model("geodiff_lf_tiny", stage=stage)
    model.training_loss(tuple(torch.rand(2, 1, 1, 2, 3, 16, 24))).backward()
    assert {name.split(".")[0] for name, weight in model.named_parameters() if weight.grad is not None} == parts


def test_a_new_tiny_model_has_the_shipped_autoencoder_and_weights_fix_their_settings(tmp_path):
    new, shipped = (lfr.create_model("geodiff_lf_tiny", pretrained=flag) for flag in (False, True))
    torch.testing.assert_close(new.autoencoder.vae.state_dict(), shipped.autoencoder.vae.state_dict())
    lfr.save_model(new, tmp_path / "w.safetensors")
    with pytest.raises(ValueError, match="predicts='detail'"):
        lfr.create_model("geodiff_lf_tiny", weights=tmp_path / "w.safetensors", predicts="noise")


def test_blended_tiles_show_no_steps():
    class Drifting(torch.nn.Module):
        spec = lfr.ModelSpec("underwater", scale=1, tile_margin=16, blend=True)

        def forward(self, x):
            return x.mean((-2, -1), keepdim=True).expand_as(x)

    ramp = torch.linspace(0, 1, 192).expand(1, 2, 3, 70, 192)
    restored = lfr.restore(ramp, Drifting(), tile=48).data
    assert restored.max() - restored.min() > 0.6 and restored.diff().abs().max() < 0.02


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_the_gpus_group_norm_is_pytorchs_and_keeps_the_layout(dtype, tolerance):
    norm = ChannelsLastGroupNorm(3, 12)
    for weight in norm.parameters():
        torch.nn.init.normal_(weight)
    x = (torch.randn(2, 12, 5, 7) + 2 * torch.randn(2, 12, 1, 1)).to(dtype, memory_format=torch.channels_last)
    y = norm.keeping_layout(x)
    assert (y.dtype, y.stride()) == (x.dtype, x.stride())
    torch.testing.assert_close(y.float(), norm(x.float()), atol=tolerance, rtol=0)
    far = x + (1000 if dtype == torch.float32 else 30)
    exact = torch.group_norm(far.double(), 3, norm.weight.double(), norm.bias.double())
    torch.testing.assert_close(norm.keeping_layout(far).double(), exact, atol=max(tolerance, 1e-3), rtol=0)
