"""The work that is timed. A scene is 5x5 views of 128x128, and a sample is 5x5 views of 32x32."""

from . import disparity, jobs, networks, new_views, operations, photographs, underwater
from .timing import Case, Machine


def all_cases(machine: Machine) -> dict[str, list[Case]]:
    """By section. Nothing is built until a case is measured."""
    return {
        "Networks": [*networks.cases(machine), *new_views.cases(machine)],
        "Ops": [*operations.cases(machine)],
        "Files and commands": [
            *jobs.cases(machine),
            *photographs.cases(machine),
            *disparity.cases(machine),
            *underwater.cases(machine),
        ],
        "Other sizes": [*operations.other_sizes(machine)],
    }
