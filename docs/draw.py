"""Draw the manual's pictures afresh: `python docs/draw.py`. The speed chart is `python -m benchmarks.report`'s."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image

import lfrestore as lfr
from lfrestore.viz.sheet import Sheet

IMAGES = Path(__file__).with_name("images")
PLANES = {"hw": "one view", "uv": "one pixel", "uh": "vertical EPI", "vw": "horizontal EPI", "uw": "", "vh": ""}


def planes() -> Sheet:
    """What a 3x3 `plane_conv` reads for one output, found from its gradient, over a slice through a scene."""
    scene, side = lfr.data.example_scene((9, 9), (72, 72), seed=3).data, 1.1
    sheet = Sheet(7, 2 * side + 0.55)
    for index, (plane, name) in enumerate(PLANES.items()):
        x = torch.zeros(1, 3, 3, 1, 5, 5, requires_grad=True)
        lfr.ops.plane_conv(x, torch.ones(1, 1, 3, 3), plane)[0, 1, 1, 0, 2, 2].backward()
        tiles = 0.88 + x.grad * torch.tensor([-0.71, -0.46, -0.19])[:, None, None]
        tiles[0, 1, 1, :, 2, 2] = torch.tensor([1, 0.58, 0])
        dots = torch.nn.functional.pad(tiles[..., None, None].expand(*tiles.shape, 5, 5), [0, 1, 0, 1], value=1)
        views = torch.nn.functional.pad(dots.transpose(5, 6).flatten(6).flatten(4, 5), [0, 4, 0, 4], value=1)
        left, title = 0.05 + index * (side + 0.06), f'"{plane}"{name and ": "}{name}'
        sheet.picture(lfr.ops.to_mosaic(views)[0, :, :-5, :-5], left, 0.22, side, side, title=title)
        fixed = {"u": 4, "v": 4, "h": 36, "w": 36}
        cut = scene.movedim(2, 0)[(slice(None), *(slice(None) if axis in plane else fixed[axis] for axis in "uvhw"))]
        sheet.picture(cut, left, 0.3 + side, side, side)
        sheet.note(f"{plane[0]} down, {plane[1]} across", left + side / 2, 0.43 + 2 * side, fontsize=7)
    return sheet


if __name__ == "__main__":
    planes().savefig(IMAGES / "planes.png")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "lfrestore", "demo", "-o", folder], check=True)
        with Image.open(Path(folder, "demo.png")) as demo:
            demo.save(IMAGES / "demo.jpg", quality=88, subsampling=0)
