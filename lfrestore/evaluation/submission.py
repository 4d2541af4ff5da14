"""The ZIP file that the NTIRE light-field super-resolution challenge takes."""

import itertools
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..data.catalog import find_scenes
from ..io.dispatch import read_light_field
from ..io.h5 import stored_low_resolution
from ..io.image import encode_image
from ..ops.color import as_rgb
from ..utils.paths import PathLike, as_path, atomic_file, check_writable
from ..utils.progress import progress_bar
from .models import Model, evaluated_models
from .protocol import BenchmarkOptions
from .published import SETS

_GRID, _SCALE = (5, 5), 4
_TRACKS = ("Real", "Synth")


def write_submission(
    model: Model,
    data: PathLike,
    path: PathLike,
    *,
    protocol: str | None = None,
    self_ensemble: bool = False,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **reading: Any,
) -> int:
    """Enlarge the low-resolution scenes under `data` four times, into `Real/<scene>/View_0_0.bmp` and so on.

    `data` holds sets with "Real" or "Synth" in their names. The other arguments are those of `evaluate`. Any scene
    that fails is an error, and no file is written. Returns the number of scenes.
    """
    path, options = as_path(path), BenchmarkOptions(_GRID, **reading)
    check_writable(path, overwrite)
    scenes: dict[str, Path] = {}
    found = find_scenes(data, ("inference", "test"), scale=_SCALE, options=options)
    # BasicLFSR keeps the challenge's sets among its own.
    for scene in (scene for scene in found if scene.dataset not in SETS):
        tracks = [track for track in _TRACKS if track.lower() in scene.dataset.lower()]
        if len(tracks) != 1:
            raise ValueError(f"{scene.path} is in the set {scene.dataset}, whose name must say either Real or Synth")
        if (folder := f"{tracks[0]}/{scene.name}") in scenes:
            raise ValueError(f"{scenes[folder]} and {scene.path} would both be {folder}; submit one phase at a time")
        scenes[folder] = scene.path
    if not scenes:
        raise ValueError(f"{data} holds no set whose name says Real or Synth")
    with (
        evaluated_models(
            model,
            scale=_SCALE,
            protocol=protocol,
            device=device,
            precision=precision,
            tile=tile,
            self_ensemble=self_ensemble,
        ) as (evaluated,),
        atomic_file(path, overwrite) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        progress_bar("enlarging", len(scenes), unit="scene", disable=not progress) as bar,
    ):
        for folder, source in scenes.items():
            views = (stored_low_resolution(source, options) or read_light_field(source, options)).data
            enlarged = as_rgb(evaluated.in_color(evaluated.predict(views, progress), views)).numpy(force=True)
            for u, v in itertools.product(*map(range, _GRID)):
                archive.writestr(f"{folder}/View_{u}_{v}.bmp", encode_image(".bmp", enlarged[u, v]))
            bar.update()
    return len(scenes)
