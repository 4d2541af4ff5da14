"""Whole networks, with random weights: ours beside plain PyTorch, stock diffusers and BasicLFSR's own files."""

import copy
import functools
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import torch
from einops import rearrange
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import Tensor, nn

import lfrestore as lfr
from lfrestore import devices, ops
from lfrestore.checkpoints import foreign_state, load_checkpoint
from lfrestore.evaluation.contenders import contenders
from lfrestore.inference import job
from lfrestore.models.geodiff.network import GeoDiffLF, Settings

from . import usual
from .operations import Work, entries
from .timing import OURS, Case, Entry, Machine


def cases(machine: Machine) -> Iterator[Case]:
    goal = machine.goal
    yield Case("OHT-B, one scene, network alone", partial(_oht, machine, False), goal(gpu="6 ms"))
    with_maps = goal(gpu="8 ms", cpu="1.25x the rival's network alone, in 1.5 GB")
    yield Case("OHT-B, one scene, with disparity and maps", partial(_oht_with_maps, machine), with_maps)
    samples = _sample_count(machine)
    yield Case(f"OHT-B, forward and backward, {samples} samples", partial(_oht, machine, True), goal(gpu="21 ms"), 0.02)
    for name, gpu, cpu in (("EPIT", "85 ms", "1.5x"), ("LFT", "125 ms", "1.5x"), ("DistgSSR", "60 ms", "1.2x")):
        scene = partial(_beside_basiclfsr, machine, name)
        yield Case(f"{name}, one scene, basiclfsr protocol", partial(scene, "basiclfsr"), goal(gpu=gpu, cpu=cpu))
        yield Case(f"{name}, one scene, full-frame", partial(scene, "full-frame"), goal(cpu="5x"))
        if machine.gpu:
            yield Case(f"{name}, one scene with its scores", partial(scene, "basiclfsr", scored=True), "25x")
    if machine.gpu:
        unchanged = partial(_beside_basiclfsr, machine, "EPIT", "basiclfsr", scored=True, own_model=False)
        yield Case("BasicLFSR's EPIT file run by us, with its scores", unchanged, "8x")
    yield Case(f"EPIT, forward and backward, {samples} samples", partial(_epit_training, machine), goal(gpu="64 ms"))
    shape = (7, 7, 3, 360, 640) if machine.gpu else (2, 2, 3, 96, 128)
    name = f"GeoDiff-LF, five steps, {shape[0]}x{shape[1]} views of {shape[3]}x{shape[4]}"
    yield Case(name, partial(_geodiff, machine, shape), goal(gpu="0.8 s in 16 GB"))
    yield Case("PSNR and SSIM, 25 views of 512x512", partial(_scores, machine), goal(cpu="3.1x"))


def _backend(machine: Machine) -> Any:
    return ops.backend("triton" if machine.gpu else "torch")


def _sample_count(machine: Machine) -> int:
    return 16 if machine.gpu else 2


def _views(machine: Machine, samples: bool = False) -> Tensor:
    count, side = (_sample_count(machine), machine.side // 4) if samples else (1, machine.side)
    return lfr.data.render_scenes(count, (5, 5), (side, side), luma=True, device=machine.device).views


def _oht_b(machine: Machine) -> nn.Module:
    model = lfr.create_model("oht_b", scale=4).to(machine.device).eval()
    # At its initial size the network's part of the output would be too small for the check to see.
    nn.init.xavier_uniform_(model.get_parameter("reconstructor.output.weight"))
    return model


def _oht(machine: Machine, backward: bool) -> dict[str, Entry]:
    model, views, fast = _oht_b(machine), _views(machine, backward), machine.in_16_bits()
    work = Work(fast(model), [views, torch.ones_like(views)], fast(partial(usual.oht, model)), [*model.parameters()])
    found = entries(work, machine, backward)
    return {name: entry for name, entry in found.items() if machine.gpu or name != "definition, compiled"}


def _oht_with_maps(machine: Machine) -> dict[str, Entry]:
    model, views = _oht_b(machine), _views(machine)
    ours = entries(Work(machine.in_16_bits()(model), [views]), machine, False, rivals=False)[OURS]
    maps = model.occlusion_maps(views)
    return {
        OURS: ours,
        "usual code": Entry(torch.no_grad()(machine.in_16_bits()(lambda: usual.oht(model, views, maps)))),
    }


def _pair(machine: Machine, name: str) -> tuple[nn.Module, nn.Module | None]:
    """Our model and, if there is a checkout, BasicLFSR's with the same weights."""
    ours = lfr.create_model(name.lower()).to(machine.device).eval()
    if machine.basiclfsr is None:
        return ours, None
    theirs = lfr.create_model(machine.basiclfsr / f"model/SR/{name}.py")
    load_checkpoint(theirs, foreign_state(ours), name)
    return ours, theirs.to(machine.device).eval()


def _beside_basiclfsr(
    machine: Machine, name: str, protocol: str, scored: bool = False, own_model: bool = True
) -> dict[str, Entry]:
    """A CPU runs four of the protocol's 64 patches."""
    (ours, theirs), scene = _pair(machine, name), _views(machine)[0]
    part = scene if machine.gpu else scene[..., :32, :32]
    target = ops.resize(scene, 4)

    def entry(model: nn.Module, protocol: str, precision: str, at_once: int, score: Any, checked: bool = True) -> Entry:
        views = part if protocol == "basiclfsr" else scene
        options = {"scale": 4, "device": machine.device, "tile": None, "self_ensemble": False}
        with contenders(model, protocol=protocol, precision=precision, **options) as (ready,):

            def run() -> Any:
                # BasicLFSR leaves PyTorch's TF32 convolutions on, and our "fp32" would turn them off.
                as_shipped = mock.patch.object(devices, "exact_float32", nullcontext)
                with _backend(machine), mock.patch.dict(job._PATCHES_AT_ONCE, cuda=at_once), as_shipped:
                    answer = ready.answer(views, False)
                return score(answer, target) if scored else answer

        return Entry(run, scene.numel() / views.numel(), checked)

    runner = ours if own_model or theirs is None else theirs
    made = {OURS: entry(runner, protocol, "fp16" if machine.gpu else "fp32", 32, _our_scores, protocol == "basiclfsr")}
    if theirs is not None:
        made["BasicLFSR"] = entry(theirs, "basiclfsr", "fp32", 1, _scikit_image_scores)
    if theirs is not None and machine.gpu and not scored:
        tuned = copy.deepcopy(theirs)
        for layer in tuned.modules():
            if hasattr(layer, "gen_mask"):
                layer.gen_mask = functools.cache(layer.gen_mask)
        made["BasicLFSR, tuned"] = entry(tuned, "basiclfsr", "bf16", 32, None)
    return made


def _epit_training(machine: Machine) -> dict[str, Entry]:
    (ours, theirs), samples = _pair(machine, "EPIT"), _views(machine, samples=True)

    def step(model: nn.Module) -> Tensor:
        with _backend(machine), machine.in_16_bits(torch.bfloat16):
            y = model(samples)
        torch.autograd.grad(y.abs().mean(), [*model.parameters()])
        return y[..., 1:-1, 1:-1]  # BasicLFSR's last convolution reaches into the next view.

    return {name: Entry(partial(step, model)) for name, model in {OURS: ours, "BasicLFSR": theirs}.items() if model}


def _geodiff(machine: Machine, shape: tuple[int, ...]) -> dict[str, Entry]:
    """SD-Turbo's architecture. New adapters change nothing, so the backbone alone must give the same views."""
    from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel

    widths = (32,) * 4 if machine.small else (320, 640, 1280, 1280)
    heads = 2 if machine.small else (5, 10, 20, 20)
    unet = UNet2DConditionModel(
        block_out_channels=widths, cross_attention_dim=1024, attention_head_dim=heads, use_linear_projection=True
    )
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=widths if machine.small else (128, 256, 512, 512),
        layers_per_block=2,
    ).to(machine.device)
    stock_vae, prompt = copy.deepcopy(vae), torch.randn(77, 1024, device=machine.device)
    alpha_bars = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear").alphas_cumprod
    spec = lfr.ModelSpec("underwater", scale=1, size_multiple=8)
    model = GeoDiffLF(unet, vae, alpha_bars.tolist(), prompt, Settings(), spec).to(machine.device).eval()
    views = torch.rand(1, *shape, device=machine.device)

    def stock() -> Tensor:
        images, generator, steps = 2 * views.flatten(0, 2) - 1, torch.Generator().manual_seed(0), model.steps
        latent = torch.cat([stock_vae.encode(part).latent_dist.mean for part in images.split(7)])
        state = latent.float() * vae.config.scaling_factor * alpha_bars[steps[0]].item() ** 0.5
        for step, earlier in zip(steps, [*steps[1:], None], strict=True):
            noise = unet(state, step, prompt.expand(len(state), -1, -1)).sample.float()
            state = model.schedule.previous(
                state, model.schedule.denoised(state, noise, step), step, earlier, generator
            )
        return (
            torch.cat([stock_vae.decode(part / vae.config.scaling_factor).sample for part in state.split(7)]) + 1
        ) / 2

    def entry(run: Any) -> Entry:
        return Entry(torch.no_grad()(machine.in_16_bits(torch.bfloat16)(_backend(machine)(run))))

    return {OURS: entry(lambda: model.sample(views, seed=0)), "diffusers, no adapters": entry(stock)}


def _our_scores(first: Tensor, second: Tensor) -> list[float]:
    return [float(lfr.metrics.psnr(first, second)) / 100, float(lfr.metrics.ssim(first, second))]


def _scikit_image_scores(first: Tensor, second: Tensor) -> list[float]:
    pairs = list(zip(*(rearrange(x, "u v 1 h w -> (u v) h w").numpy(force=True) for x in (first, second)), strict=True))
    psnr = sum(peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs)
    ssim = sum(structural_similarity(*pair, gaussian_weights=True, data_range=2) for pair in pairs)
    return [float(psnr) / 100 / len(pairs), float(ssim) / len(pairs)]


def _scores(machine: Machine) -> dict[str, Entry]:
    first = ops.resize(_views(machine)[0], 4)
    second = first + 0.02 * torch.randn_like(first)
    scorers = {OURS: _our_scores, "scikit-image": _scikit_image_scores}
    return {name: Entry(partial(scorer, first, second)) for name, scorer in scorers.items()}
