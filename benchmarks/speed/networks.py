"""Whole networks, with random weights: ours beside plain PyTorch, stock diffusers and BasicLFSR's own files."""

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import torch
from einops import rearrange
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import Tensor, nn

import lfrestore as lfr
from lfrestore import ops
from lfrestore.checkpoints import foreign_state, load_checkpoint
from lfrestore.evaluation.models import evaluated_models
from lfrestore.inference import tiled_runner as job
from lfrestore.models.geodiff.network import GeoDiffLF, Settings
from lfrestore.registry.precision import precision_for
from lfrestore.utils import devices
from lfrestore.utils.devices import autocast
from lfrestore.weights import shipped_weights

from . import usual
from .timing import OURS, Case, Entry, Machine

_IN_16_BITS = 0.05  # How far a result may be from another precision's.


def cases(machine: Machine) -> Iterator[Case]:
    goal, samples = machine.goal, _sample_count(machine)

    def case(name: str, contenders: Any, *arguments: Any, gpu: str = "", cpu: str = "") -> Case:
        return Case(name, partial(contenders, machine, *arguments), goal(gpu=gpu, cpu=cpu), _IN_16_BITS)

    yield case("OHT-B, one scene, network alone", _oht_alone, gpu="6 ms", cpu="3.3x, in 1 GB")
    yield case("OHT-B, one scene, with disparity and maps", _oht_with_maps, gpu="8 ms")
    yield case(f"OHT-B, forward and backward, {samples} samples", _oht_training, gpu="21 ms")
    if not machine.gpu:
        yield case("oht_t, one scene, network alone", _beside_fp32, "oht_t", False, cpu="1.7x")
        yield case("oht_t, one scene, all of restore", _beside_fp32, "oht_t", True, cpu="1.5x")
    yield case("epifold, one scene, all of restore", _epifold, gpu="3 ms", cpu="20x")
    for name, gpu, cpu in (("EPIT", "85 ms", "2.5x"), ("LFT", "125 ms", "4x"), ("DistgSSR", "60 ms", "2.2x")):
        yield case(f"{name}, one scene, basiclfsr protocol", _beside_basiclfsr, name, "basiclfsr", gpu=gpu, cpu=cpu)
        yield case(f"{name}, one scene, full-frame", _beside_basiclfsr, name, "full-frame")
        if machine.gpu:
            yield case(f"{name}, one scene with its scores", _beside_basiclfsr, name, "basiclfsr", True, gpu="25x")
    if machine.gpu:
        unchanged = partial(_beside_basiclfsr, scored=True, own_model=False)
        yield case("BasicLFSR's EPIT file run by us, with its scores", unchanged, "EPIT", "basiclfsr", gpu="8x")
    yield Case(f"EPIT, forward and backward, {samples} samples", partial(_epit_training, machine), goal(gpu="64 ms"))
    shape = (7, 7, 3, 360, 640) if machine.gpu else (2, 2, 3, 96, 128)
    name = f"GeoDiff-LF, five steps, {shape[0]}x{shape[1]} views of {shape[3]}x{shape[4]}"
    yield case(name, _geodiff, shape, gpu="0.8 s in 16 GB", cpu="1.5x")
    yield Case("PSNR and SSIM, 25 views of 512x512", partial(_scores, machine), goal(cpu="3.1x"))


def _entry(machine: Machine, run: Callable[[], Any], precision: str, backend: Any = None, **options: Any) -> Entry:
    """On a GPU the kernels run, unless another `backend` is named."""

    def in_its_setting() -> Any:
        with ops.backend(backend or _backend(machine)), autocast(precision, machine.device), torch.no_grad():
            return run()

    return Entry(in_its_setting, **options)


def _backend(machine: Machine) -> Any:
    return "triton" if machine.gpu else "torch"


def _ours(machine: Machine, run: Callable[[], Any], precision: str) -> dict[str, Entry]:
    """Time `run` also on a GPU's plain definitions, or in a CPU's fp32."""
    made = {OURS: _entry(machine, run, precision)}
    if machine.gpu:
        made["definition"] = _entry(machine, run, precision, "torch")
    elif precision != "fp32":
        made["ours in fp32"] = _entry(machine, run, "fp32", rival=False)
    return made


def _usual(machine: Machine, work: Callable[..., Tensor], call: Callable[..., Any] = operator.call) -> dict[str, Entry]:
    """Time plain PyTorch, in 16 bits on a GPU and in fp32 on a CPU."""
    works = {"usual code": work}
    if machine.compile:
        works["usual code, compiled"] = torch.compile(work, dynamic=False)
    precision = "fp16" if machine.gpu else "fp32"
    return {name: _entry(machine, partial(call, each), precision) for name, each in works.items()}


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


def _oht_alone(machine: Machine) -> dict[str, Entry]:
    model, views = _oht_b(machine), _views(machine)
    maps = torch.ones_like(views)
    rivals = _usual(machine, lambda: usual.oht(model, views, maps))
    return _ours(machine, partial(model, views, maps), machine.fast_precision) | rivals


def _oht_with_maps(machine: Machine) -> dict[str, Entry]:
    return _ours(machine, partial(_oht_b(machine), _views(machine)), machine.fast_precision)


def _oht_training(machine: Machine) -> dict[str, Entry]:
    """A CPU trains in fp32."""
    model, views = _oht_b(machine), _views(machine, samples=True)
    maps, upstream = torch.ones_like(views), torch.randn_like(model.bicubic(views)) / 64

    @torch.enable_grad()
    def step(forward: Callable[[], Tensor]) -> list[Tensor]:
        y = forward()
        with torch.autocast(machine.device.type, enabled=False):
            return [y, *torch.autograd.grad(y, [*model.parameters()], upstream)]

    ours = _ours(machine, partial(step, partial(model, views, maps)), "fp16" if machine.gpu else "fp32")
    return ours | _usual(machine, lambda: usual.oht(model, views, maps), step)


def _beside_fp32(machine: Machine, name: str, whole_call: bool) -> dict[str, Entry]:
    """Time shipped weights in their default precision."""
    model = lfr.create_model(name, pretrained=True)
    views = lfr.data.render_scenes(1, (5, 5), (machine.side,) * 2, luma=not whole_call).views

    def entry(precision: str | None) -> Entry:
        if whole_call:
            return Entry(lambda: lfr.restore(views[0], model, device="cpu", precision=precision, progress=False).data)
        run = partial(model, views, torch.ones_like(views))
        return _entry(machine, run, precision_for(model, precision, machine.device))

    return {OURS: entry(None), "its own fp32": entry("fp32")}


def _epifold(machine: Machine) -> dict[str, Entry]:
    """Time `restore` with its defaults, beside another network: our EPIT on the whole frame."""
    model, epit = lfr.create_model("epifold", pretrained=bool(shipped_weights("epifold"))), lfr.create_model("epit")
    scene = lfr.data.render_scenes(1, (5, 5), (machine.side,) * 2, device=machine.device).views[0]

    def entry(network: nn.Module, **options: Any) -> Entry:
        restore = partial(lfr.restore, scene, network.to(machine.device), device=machine.device, progress=False)
        return Entry(lambda: restore(**options).data, checked=network is model)

    return {
        OURS: entry(model),
        "ours in fp32": replace(entry(model, precision="fp32"), rival=False),
        "our epit in fp32": entry(epit, precision="fp32", tile=machine.side),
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

    def entry(model: nn.Module, protocol: str, precision: str, at_once: int, score: Any, backend: Any = None) -> Entry:
        views = part if protocol == "basiclfsr" else scene
        options = {"scale": 4, "device": machine.device, "tile": None, "self_ensemble": False}
        with evaluated_models(model, protocol=protocol, precision=precision, **options) as (ready,):

            def run() -> Any:
                # BasicLFSR leaves PyTorch's TF32 convolutions on, and our "fp32" would turn them off.
                as_shipped = mock.patch.object(devices, "exact_float32", nullcontext)
                batched = mock.patch.dict(job._PATCHES_AT_ONCE, cuda=at_once)
                with ops.backend(backend or _backend(machine)), batched, as_shipped:
                    answer = ready.predict(views, False)
                return score(answer, target) if scored else answer

        return Entry(run, scene.numel() / views.numel(), checked=protocol == "basiclfsr")

    runner = ours if own_model or theirs is None else theirs
    made = {OURS: entry(runner, protocol, machine.fast_precision, 32, _our_scores)}
    if machine.gpu and not scored:
        made["definition"] = entry(runner, protocol, "fp16", 32, None, "torch")
    elif not machine.gpu and machine.fast_precision != "fp32":
        made["ours in fp32"] = replace(entry(runner, protocol, "fp32", 32, None), rival=False)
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
        with ops.backend(_backend(machine)), autocast("bf16" if machine.gpu else "fp32", machine.device):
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

    ours = _ours(machine, lambda: model.sample(views, seed=0), "bf16" if machine.gpu else machine.fast_precision)
    return ours | {"diffusers, no adapters": _entry(machine, stock, "bf16" if machine.gpu else "fp32")}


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
