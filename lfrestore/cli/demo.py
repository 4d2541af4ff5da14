"""`lfrestore demo`."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Device, Overwrite, Precision, Tile

_SCALE, _GRID, _SIDE = 4, (5, 5), 384
_UNDERWATER_GRID = (3, 3)


def demo(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where the picture goes.")] = Path("lfrestore-demo"),
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed renders another scene.")] = 0,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    overwrite: Overwrite = False,
) -> None:
    """Enlarge a rendered scene, and clear it of simulated water, with shipped weights and offline.

    Example: lfrestore demo -o first-look
    """
    import torch

    from .. import LightField, create_model, data, metrics, ops, restore, viz
    from ..files import atomic_file
    from ..io.image import write_image

    def compared(given: LightField, truth: LightField, models: dict[str, torch.nn.Module], luma: bool) -> torch.Tensor:
        panels = {}
        for name, model in models.items():
            restored = restore(given, model, device=device, precision=precision, tile=tile)
            psnr = metrics.psnr(restored, truth, luma=luma)
            ssim = metrics.ssim(restored, truth, luma=luma, data_range=2 if luma else 1)
            print(f"  {name:16} PSNR {psnr:.2f} dB  SSIM {ssim:.4f}")
            panels[f"{name}: {psnr:.2f} dB"] = restored.center
        return viz.side_by_side(panels | {"rendered original": truth.center})

    scenes = data.render_scenes(1, _GRID, (_SIDE, _SIDE), seed=seed, settings=data.SceneSettings(layers=6))
    truth = LightField(scenes.views[0], scenes.center_disparity[0])
    print(f"A rendered scene, {_GRID[0]}x{_GRID[1]} views, enlarged from {_SIDE // _SCALE} to {_SIDE} pixels a side:")
    enlargers = {name: create_model(name, scale=_SCALE, pretrained=True) for name in ("bicubic", "oht_t")}
    rows = [compared(LightField(ops.resize(truth.data, 1 / _SCALE)), truth, enlargers, luma=True)]
    print(f"Its central {_UNDERWATER_GRID[0]}x{_UNDERWATER_GRID[1]} views, under simulated coastal water:")
    truth = truth.central(_UNDERWATER_GRID)
    enhancers = {name: create_model(name, pretrained=True) for name in ("unchanged", "geodiff_lf_tiny")}
    rows.append(compared(data.add_water(truth, "coastal", seed=seed), truth, enhancers, luma=False))

    names = itertools.chain(["demo.png"], (f"demo-{number}.png" for number in itertools.count(2)))
    picture = next(out / name for name in names if overwrite or not (out / name).exists())
    with atomic_file(picture, overwrite) as temporary:
        write_image(temporary, torch.cat(rows, 1).numpy())
    print(f"Wrote {picture}")
