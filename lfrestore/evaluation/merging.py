"""Joining the rows of several reports, where their scores compare."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from .labels import row_names

if TYPE_CHECKING:
    from .report import Run

_SAME_SCORE = 1e-4  # Relative. Two devices agree to about this.


def merged_runs(groups: Sequence[Sequence["Run"]]) -> list["Run"]:
    """Join the runs of several reports. A model that is in two of them gets one row, with the scenes of both."""
    runs = list(groups[0])
    for group in groups[1:]:
        free = list(range(len(runs)))  # Two rows of one report stay two rows.
        for run in group:
            for other in runs:
                _check_comparable(other, run)
            if (index := next((index for index in free if _is_same_model(runs[index], run)), None)) is None:
                runs.append(run)
            else:
                free.remove(index)
                runs[index] = _joined(runs[index], run)
    return named(runs)


def named(runs: Sequence["Run"]) -> list["Run"]:
    """Return copies of the `runs`, each with a name that tells it from the others."""
    settings = [{"self_ensemble": r.self_ensemble, "precision": r.precision} for r in runs]
    names = row_names([run.identity for run in runs], settings)
    return [replace(run, model=name) for run, name in zip(runs, names, strict=True)]


def _check_comparable(first: "Run", second: "Run") -> None:
    # Models of two tasks compare if one degradation made their inputs.
    facts = ["scale", "degradation", "seed" if first.degradation else "task", "protocol", "views", "to_views"]
    found = [(fact, getattr(first, fact), getattr(second, fact)) for fact in facts]
    ours, theirs = ({part.split(" on ")[0]: part for part in run.definitions.split(", ")} for run in (first, second))
    found += [(name, ours[name], theirs[name]) for name in ours.keys() & theirs.keys()]
    for fact, one, other in found:
        if one != other and not (fact == "seed" and None in (one, other)):
            raise ValueError(
                f"{first.model} and {second.model} cannot share a table: they differ in {fact}, {one or 'none'} and "
                f"{other or 'none'}; score both with the same settings"
            )


def _is_same_model(first: "Run", second: "Run") -> bool:
    """Tell whether nothing that is recorded of two runs differs, down to the scores of the scenes that both have."""
    one, other = first.identity, second.identity
    facts = [(one.arguments, other.arguments), (one.recipe, other.recipe), (one.weights, other.weights)]
    theirs = {(scene.dataset, scene.scene): scene.metrics for scene in second.scenes}
    shared = [(scene.metrics, theirs.get((scene.dataset, scene.scene), {})) for scene in first.scenes]
    return (
        (one.name, first.parameters, first.self_ensemble) == (other.name, second.parameters, second.self_ensemble)
        and first.precision == second.precision
        and all(a == b for a, b in facts if a and b)
        and all(math.isclose(a[key], b[key], rel_tol=_SAME_SCORE) for a, b in shared for key in a.keys() & b.keys())
    )


def _joined(first: "Run", second: "Run") -> "Run":
    scenes = {(scene.dataset, scene.scene): scene for scene in first.scenes}
    for scene in second.scenes:
        kept = scenes.get((scene.dataset, scene.scene), scene)
        scenes[scene.dataset, scene.scene] = replace(kept, metrics=kept.metrics | scene.metrics | kept.metrics)
    failures = {(failure.dataset, failure.scene): failure for failure in (*first.failures, *second.failures)}
    definitions = (part for run in (first, second) for part in run.definitions.split(", ") if part)
    return replace(
        first,
        scenes=list(scenes.values()),
        failures=[failure for place, failure in failures.items() if place not in scenes],
        flat_scenes=list(dict.fromkeys([*first.flat_scenes, *second.flat_scenes])),
        remarks=list(dict.fromkeys([*first.remarks, *second.remarks])),
        definitions=", ".join(dict.fromkeys(definitions)),
        identity=first.identity if first.identity.arguments else second.identity,
        best=second.best | first.best,
        pictures=second.pictures | first.pictures,
    )
