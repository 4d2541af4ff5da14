"""The registered models, as a list that shows itself as a table."""

import statistics
import warnings
from typing import Any

from ..tasks import get_task
from ..utils.devices import seeded
from ..utils.memory import CPU
from ..utils.tables import Table
from ..weights import WeightsRecord, shipped_weights
from .metadata import count_parameters
from .models import create_model, free_arguments, registered_names, takes_argument, task_of

_SCORES = {"psnr": "{:.2f} dB", "badpix": "BadPix {:.2f}%"}
_WHICH_PSNR = "PSNR is the mean over views: on luma for super-resolution, and on RGB otherwise."


class ModelList(list[str]):
    """Names. A notebook shows their `table`."""

    def table(self) -> Table:
        """Tabulate each model's task, parameters, shipped weights and scores. It builds every model, to count them."""
        rows = []
        for name in self:
            shipped = [[_choice(record), _score(record)] for record in shipped_weights(name).values()] or [["-", ""]]
            rows.append([name, task_of(name), _size(name), *shipped[0]])
            rows += [["", "", "", *others] for others in shipped[1:]]
        return Table("Models", ["model", "task", "parameters", "shipped weights", "mean score"], [rows], [_WHICH_PSNR])

    def _repr_html_(self) -> str:
        return self.table().html()


def list_models(task: str | None = None, *, pretrained: bool = False) -> ModelList:
    """List the registered models: all, those for one `task`, or those with shipped weights.

    Raises:
        ValueError: no task has that name.

    Example:
        >>> list_models("disparity")
        ['oacc', 'plane_sweep', 'sweepnet']
    """
    names = registered_names()
    if task is not None:
        get_task(task)  # Refuses an unknown one.
    return ModelList(n for n in names if task in (None, task_of(n)) and (not pretrained or shipped_weights(n)))


def _size(name: str) -> str:
    if takes_argument(name, "backbone"):  # Building it would download one.
        return "by backbone"
    try:
        with seeded(0, CPU), warnings.catch_warnings(action="ignore"):
            count = count_parameters(create_model(name))
    except Exception:  # A plug-in may need arguments, or packages that are not there.
        return "?"
    return f"{count / 1e6:.2f} M" if count >= 1e5 else f"{count:,}"


def _choice(record: WeightsRecord) -> str:
    fixed = record.arguments.keys() - free_arguments(record.model)
    return f"at scale {record.arguments['scale']}" if "scale" in fixed else "yes"


def _score(record: WeightsRecord) -> str:
    if not record.scores:
        return ""
    first: dict[str, Any] = record.scores[0]
    metric = next(name for name in _SCORES if name in first)
    scores = [
        score
        for score in record.scores
        if all(score.get(key) == first.get(key) for key in ("protocol", "blur", "noise"))
    ]
    mean = _SCORES[metric].format(statistics.mean(score[metric] for score in scores))
    water = " under simulated water" if "simulated_water" in first else ""
    return f"{mean} on {', '.join(score['scene'] for score in scores)}{water}"
