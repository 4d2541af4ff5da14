"""Reading saved reports, and the .npz file that holds a report with its pictures."""

import io
import json
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..degradations import Water
from ..tasks import get_task
from .metric_sets import describe_metrics
from .pictures import Picture
from .published import published_rows

if TYPE_CHECKING:
    from .report import Report

JSON_VERSION = 1

_PUBLISHED_SCORES = re.compile(r"-|\d+\.\d+/\d+\.\d+")


def to_npz(report: "Report") -> bytes:
    """Pack a report's JSON as `report`, and each picture's parts as `<run>.<scene>.<part>`, by their indices."""
    arrays: dict[str, Any] = {"report": np.frombuffer(report.to_json().encode(), np.uint8)}
    for row, run in enumerate(report.runs):
        for column, scene in enumerate(run.scenes):
            if picture := run.pictures.get((scene.dataset, scene.scene)):
                parts = picture._asdict().items()
                arrays |= {f"{row}.{column}.{name}": part.numpy() for name, part in parts if part is not None}
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def read_report(path: Path, kind: type["Report"]) -> "Report":
    """Read a .json or .npz file as a report of this `kind`, and check each field against its annotation."""
    import pydantic

    content = path.read_bytes()
    try:
        arrays = dict(np.load(io.BytesIO(content))) if zipfile.is_zipfile(io.BytesIO(content)) else {}
        stored = json.loads(arrays["report"].tobytes() if arrays else content)
        if stored["version"] != JSON_VERSION:
            raise ValueError(f"expected version {JSON_VERSION}, got {stored['version']!r}; upgrade lfrestore")
        report = pydantic.TypeAdapter(kind).validate_python(_completed(stored))
        for row in report.published_rows:
            if [bool(_PUBLISHED_SCORES.fullmatch(pair)) for pair in row.scores.split()] != [True] * len(row.sets):
                raise ValueError(f"the published scores of {row.model} are damaged")
        for index, run in enumerate(report.runs):
            for column, scene in enumerate(run.scenes):
                if parts := [arrays[key] for name in Picture._fields if (key := f"{index}.{column}.{name}") in arrays]:
                    run.pictures[scene.dataset, scene.scene] = _checked(Picture(*map(torch.from_numpy, parts)))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except KeyError as error:
        reason = f"it has no {error}"
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        reason = str(error)
    else:
        return report
    raise ValueError(f"cannot read {path} as a report from `bench --json` or `--npz`: {reason}")


def _completed(stored: dict[str, Any]) -> dict[str, Any]:
    """Restore what JSON cannot hold, and what reports have not always recorded."""
    first, notes = stored["runs"][0], stored.get("notes", [])
    water = re.match(r"The water is simulated, of Jerlov's type (\w+)", notes[0]) if notes else None
    for run in stored["runs"]:
        run.pop("pictures", None)
        for scene in run["scenes"]:
            scene["metrics"] = {name: math.inf if x is None else x for name, x in scene["metrics"].items()}
        run.setdefault("degradation", repr(Water(water[1])) if water else "")
        if "definitions" not in run:
            task, names = get_task(run["task"]), {name for scene in run["scenes"] for name in scene["metrics"]}
            run["definitions"] = describe_metrics(
                {k: m for k, m in task.metrics.items() if k in names}, task.scores_luma
            )
    if "published" not in stored:
        stored["published"] = (
            [] if first["degradation"] else published_rows(get_task(first["task"]), first["scale"], None)
        )
    return {"runs": stored["runs"], "notes": notes, "published_rows": stored["published"]}


def _checked(picture: Picture) -> Picture:
    output, reference, error = picture
    fits = output.shape == reference.shape and (error is None or error.shape == output.shape[3:])
    if not fits or output.ndim != 5 or output.shape[2] not in (1, 3) or output.dtype != torch.uint8:
        raise ValueError(f"a picture of shape {tuple(output.shape)} is damaged")
    return picture
