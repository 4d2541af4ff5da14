"""Score geodiff_lf_tiny beside the baselines, on real photographs and on light fields under simulated water.

python -m benchmarks.underwater [CLEAR] --pairs UIEB --dry KODAK --scene cotton --sheet U45 [--weights FILE]...
"""

import argparse
import copy
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

import lfrestore as lfr
from lfrestore import metrics
from lfrestore.geometry.disparity import project_disparity
from lfrestore.inference import for_sequence
from lfrestore.io.image import find_images
from lfrestore.ops import resize
from lfrestore.tasks.underwater import disparity_error
from lfrestore.utils.axes import parse_grid

from .plain_water import WATERS, under_plain_water

BASELINES = ("unchanged", "gray_world", "stretch", "fusion", "sea_thru")
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}

_SIDE, _GRID = 256, (5, 5)
_RENDERED, _RENDERED_SIZE, _RENDERED_SEED = 8, (96, 128), 2027
_FRAMES = 9

Models = Mapping[str, nn.Module]
Dive = tuple[Tensor, Tensor]  # The views under water, and without it.


def photographs(folder: Path, part: slice = slice(None)) -> list[Tensor]:
    """Load this `part` of a folder's images, in name order, as 1x1 views of 256x256."""
    paths = sorted(find_images(folder), key=lambda path: path.name)[part]
    return [resize(lfr.load(path).data, size=(_SIDE, _SIDE)).clamp(0, 1) for path in paths]


def restored(views: Tensor, model: nn.Module) -> Tensor:
    return lfr.restore(views, model, precision="fp32", progress=False).data


def psnr(views: Tensor, reference: Tensor) -> float:
    return float(metrics.psnr(views, reference, luma=False))


def print_pairs(models: Models, inputs: list[Tensor], references: list[Tensor]) -> None:
    """Print each model's mean scores on pairs of photographs."""
    print("| | PSNR | SSIM | Delta E |\n|---|---|---|---|")
    for name, model in models.items():
        pairs = zip((restored(each, model) for each in inputs), references, strict=True)
        scores = [(psnr(*p), metrics.ssim(*p, data_range=1, luma=False), metrics.delta_e(*p)) for p in pairs]
        print("| {} | {:.2f} | {:.3f} | {:.1f} |".format(name, *torch.tensor(scores).mean(0)), flush=True)


def dives_of(scene: Path) -> Iterator[Dive]:
    """Put a scene with a true disparity, at half its size, under each of `WATERS`."""
    light_field = lfr.load(scene, views=_GRID)
    clear = resize(light_field.data, 0.5).clamp(0, 1)
    steps = torch.cartesian_prod(*(torch.arange(count) - count // 2 for count in _GRID))
    disparity = project_disparity(light_field.disparity[None, ::2, ::2] / 2, steps)[0].unflatten(0, _GRID)
    return ((under_plain_water(clear, disparity, water), clear) for water in WATERS)


def rendered_dives(seed: int = _RENDERED_SEED) -> Iterator[Dive]:
    """Render scenes, and put them under each of `WATERS` in turn."""
    scenes = lfr.data.render_scenes(_RENDERED, _GRID, _RENDERED_SIZE, seed=seed)
    for clear, disparity, water in zip(scenes.views, scenes.disparity, [*WATERS] * _RENDERED, strict=False):
        yield under_plain_water(clear, disparity, water), clear


def print_parallax(models: Models, dives: list[Dive]) -> None:
    """Print the centre view's PSNR with and without parallax, and how well the restored views agree.

    The colour spread is the standard deviation, between views, of the error in mean colour, in 8-bit levels.
    """
    print("| | Among 5x5 | Alone | Among copies | Colour spread | `disparity_error` |\n|---|---|---|---|---|---|")
    center = slice(_GRID[0] // 2, _GRID[0] // 2 + 1), slice(_GRID[1] // 2, _GRID[1] // 2 + 1)
    for name, model in models.items():
        scores = []
        for wet, clear in dives:
            among, alone, copies = (restored(x, model) for x in (wet, wet[center], wet[center].expand_as(wet)))
            spread = 255 * (among - clear).mean((3, 4)).std((0, 1)).mean()
            centers = [psnr(view, clear[center]) for view in (among[center], alone, copies[center])]
            scores.append([*centers, spread, disparity_error(among, clear)])
        row = "| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.4f} |"
        print(row.format(name, *torch.tensor(scores).mean(0)), flush=True)


def print_ablations(models: Models, clear: Path, views: tuple[int, int]) -> None:
    """Score the last model with parts off too, under the two types of `Water` that training leaves out."""
    without_adapters, without_unet = (copy.deepcopy([*models.values()][-1]) for _ in range(2))
    without_adapters.denoiser.adapters_on, without_unet.steps = False, []
    models = {**models, "adapters off": without_adapters, "U-Net off": without_unet}
    for water in ("II", "3C"):
        report = lfr.evaluate(models, clear, water=water, views=views, metrics=["psnr", "ssim", "delta_e"])
        print(report.table(by_scene=True).text(), flush=True)


def print_flicker(models: Models, photos: list[Tensor]) -> None:
    """Pan across each photograph, and print how much its middle changes from frame to frame, in 8-bit levels."""
    print("| | Each frame alone | As a sequence |\n|---|---|---|")
    half, starts = _SIDE // 2, range(0, 12 * _FRAMES, 12)
    pans = [[photo[..., half // 2 : -half // 2, start : start + half] for start in starts] for photo in photos]

    def flicker(frames: list[Tensor], model: nn.Module) -> Tensor:
        parts = [restored(x, model)[..., starts[-1] - at : half - at] for x, at in zip(frames, starts, strict=True)]
        return 255 * torch.stack(parts).diff(dim=0).abs().mean()

    for name, model in models.items():
        scores = [(flicker(frames, model), flicker(frames, for_sequence(model, frames))) for frames in pans]
        print("| {} | {:.2f} | {:.2f} |".format(name, *torch.tensor(scores).mean(0)), flush=True)


def write_sheet(models: Models, photos: list[Tensor], path: Path) -> None:
    """Write a contact sheet with a row for each model, in blocks of 15 photographs."""
    results = torch.stack([torch.cat([restored(each, model) for each in photos], 1)[0] for model in models.values()])
    blocks = [
        resize(block, 0.5).clamp(0, 1).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2) for block in results.split(15, 1)
    ]
    sheet = torch.cat([nn.functional.pad(block, (0, blocks[0].shape[2] - block.shape[2])) for block in blocks], 1)
    lfr.save(sheet[None, None], path, overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clear", type=Path, nargs="?", help="light fields to put under the training simulator's water")
    parser.add_argument("--views", type=parse_grid, default=(3, 3), help="of those light fields")
    parser.add_argument("--pairs", type=Path, help="real photographs in raw/, and their references in reference/")
    parser.add_argument("--half", choices=HALVES, default="tuning", help="score the held-out half only to report it")
    parser.add_argument("--dry", type=Path, help="good photographs, which should come back unchanged")
    parser.add_argument("--scene", type=Path, help="a light field with a true disparity; rendered ones are added")
    parser.add_argument("--sheet", type=Path, help="real photographs, for the flicker and for underwater_sheet.png")
    parser.add_argument("--weights", type=Path, action="append", default=[], help="other weights to score too")
    options = parser.parse_args()
    models = {name: lfr.create_model(name, pretrained=True) for name in (*BASELINES, "geodiff_lf_tiny")}
    models |= {str(path): lfr.load_model(path) for path in options.weights}
    if options.clear:
        print_ablations(models, options.clear, options.views)
    if options.pairs:
        print_pairs(models, *(photographs(options.pairs / name, HALVES[options.half]) for name in ("raw", "reference")))
    if options.dry:
        print_pairs({name: models[name] for name in list(models)[1:]}, *[photographs(options.dry)] * 2)
    if options.scene:
        faithful = lfr.create_model("geodiff_lf_tiny", pretrained=True, look="faithful")
        for dives in (dives_of(options.scene), rendered_dives()):
            print_parallax(models | {"look=faithful": faithful}, list(dives))
    if options.sheet:
        photos = photographs(options.sheet)
        print_flicker({name: models[name] for name in list(models)[1:]}, photos[::9])
        shown = ("unchanged", "stretch", "fusion", "geodiff_lf_tiny")
        write_sheet({name: models[name] for name in shown}, photos, Path("underwater_sheet.png"))


if __name__ == "__main__":
    main()
