"""What else a user waits for: starting, files, the renderer, and `restore` from files to files."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import scipy.io

import lfrestore as lfr

from .timing import OURS, Case, Entry, Machine


def cases(machine: Machine) -> Iterator[Case]:
    yield Case("import lfrestore", lambda: {OURS: _python("-c", "import lfrestore")})
    yield Case("lfrestore --help", lambda: {OURS: _python("-m", "lfrestore", "--help")})
    yield Case("Load 81 PNGs of 512x512", partial(_load_views, machine))
    yield Case("Save 81 PNGs of 512x512", partial(_save_views, machine))
    yield Case("Load a .mat file of 255 MB", partial(_load_mat, machine))
    yield Case("Save a .mat file of 255 MB", partial(_save_mat, machine))
    render = partial(lfr.data.render_scenes, size=(4 * machine.side,) * 2, device=machine.device)
    yield Case("Render 5x5 views of 512x512", lambda: {OURS: Entry(render)})
    yield Case("lfrestore restore, oht_t, one scene", partial(_restore_files, machine, 1, "oht_t"))
    yield Case("lfrestore restore, bicubic, 12 scenes", partial(_restore_files, machine, 12, "bicubic"))
    for scale, goal in ((1, "12 s"), (4, "20 s")):
        name = f"lfrestore restore, epifold_real at x{scale}, a Lytro capture"
        yield Case(name, partial(_restore_capture, machine, scale), machine.goal(cpu=goal))
    # Ten times the pixels of a frame that a CPU takes whole, and of one that it tiles.
    for model, views, first in [("oht_t", 5, 128), ("oht_t", 3, 400), ("geodiff_lf_tiny", 3, 512)]:
        for side in (first, round(first * 10**0.5)):
            work = partial(_restore, machine, model, (views, views), side * machine.side // 128)
            yield Case(f"restore, {model}, {views}x{views} views of {side}x{side}", work, seconds_each=60)


def _python(*arguments: object) -> Entry:
    command = [sys.executable, *map(str, arguments)]
    return Entry(partial(subprocess.run, command, check=True, capture_output=True), checked=False)


def _scene(grid: tuple[int, int], side: int, seed: int = 0) -> lfr.LightField:
    return lfr.LightField(lfr.data.render_scenes(1, grid, (side, side), seed=seed).views[0], bits=8)


def _large_scene(machine: Machine) -> lfr.LightField:
    return lfr.LightField(_scene((3, 3), 4 * machine.side).data.repeat(3, 3, 1, 1, 1), bits=8)


def _load_views(machine: Machine) -> dict[str, Entry]:
    lfr.save(_large_scene(machine), folder := machine.scratch / "views", overwrite=True)

    def in_a_loop() -> np.ndarray:
        images = (cv2.imread(str(path))[..., ::-1] for path in sorted(folder.iterdir()))
        return np.stack([image.transpose(2, 0, 1).astype(np.float32) / 255 for image in images])

    return {OURS: Entry(lambda: lfr.load(folder).data), "OpenCV loop": Entry(in_a_loop)}


def _save_views(machine: Machine) -> dict[str, Entry]:
    scene, folder = _large_scene(machine), machine.scratch / "saved"

    def ours() -> np.ndarray:
        lfr.save(scene, folder, overwrite=True)
        return cv2.imread(str(folder / "view_09_09.png"))

    def in_a_loop() -> np.ndarray:
        for index, view in enumerate(scene.data.flatten(0, 1).numpy()):
            path = str(machine.scratch / f"{index}.png")
            cv2.imwrite(path, (view[::-1].transpose(1, 2, 0).clip(0, 1) * 255).round().astype(np.uint8))
        return cv2.imread(path)

    return {OURS: Entry(ours), "OpenCV loop": Entry(in_a_loop)}


def _load_mat(machine: Machine) -> dict[str, Entry]:
    lfr.save(_large_scene(machine), path := machine.scratch / "scene.mat", overwrite=True)
    plain = Entry(lambda: np.ascontiguousarray(np.moveaxis(scipy.io.loadmat(path)["LF"], -1, 2)))
    return {OURS: Entry(lambda: lfr.load(path).data), "SciPy": plain}


def _save_mat(machine: Machine) -> dict[str, Entry]:
    scene, path = _large_scene(machine), machine.scratch / "saved.mat"
    plain = partial(scipy.io.savemat, path, {"LF": scene.data.movedim(2, -1).numpy()})
    ours = partial(lfr.save, scene, path, overwrite=True)
    return {OURS: Entry(ours, checked=False), "SciPy": Entry(plain, checked=False)}


def _restore_files(machine: Machine, count: int, model: str) -> dict[str, Entry]:
    """With several scenes, the rival is a script that loads, restores and saves one after another."""
    inputs: list[Path] = [machine.scratch / f"scene{index}" for index in range(count)]
    for seed, folder in enumerate(inputs):
        lfr.save(_scene((5, 5), machine.side, seed), folder, overwrite=True)
    out, device = machine.scratch / f"restored{count}", str(machine.device)
    options = ["-o", out, "--model", model, "--device", device, "--overwrite"]
    script = (
        "import sys, lfrestore as lfr\n"
        "for path in sys.argv[3:]:\n"
        "    lfr.save(lfr.restore(lfr.load(path), sys.argv[1], device=sys.argv[2]), path + '_x4', overwrite=True)"
    )
    rival = {"one after another": _python("-c", script, model, device, *inputs)} if count > 1 else {}
    return {OURS: _python("-m", "lfrestore", "restore", *inputs, *options)} | rival


def _restore_capture(machine: Machine, scale: int) -> dict[str, Entry]:
    """Time 5x5 views of 376x540, from files to files."""
    size = (16, 24) if machine.small else (376, 540)
    lfr.save(
        lfr.data.render_scenes(1, (5, 5), size).views[0], folder := machine.scratch / "lytro", bits=8, overwrite=True
    )
    options = ["--model", "epifold_real", "--scale", scale, "--device", machine.device, "--overwrite"]
    return {OURS: _python("-m", "lfrestore", "restore", folder, "-o", machine.scratch / "lytro_restored", *options)}


def _restore(machine: Machine, name: str, grid: tuple[int, int], side: int) -> dict[str, Entry]:
    scene, model = _scene(grid, side), lfr.create_model(name, pretrained=True)
    return {OURS: Entry(partial(lfr.restore, scene, model, device=machine.device, progress=False))}
