"""Figures from the literature, for the rows under ours. Super-resolution is of 5x5 views.

Those under the `basiclfsr` protocol are from the READMEs of BasicLFSR and SkimLFSR, and from Table 1 of the OHT paper.
Those under `lf-dmnet` are from the table on LF-DMnet's project page. Those under `distgasr` are from the table in
DistgASR's repository, and its test scenes from the lists in that of FS-GAF, whose sets it uses.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..degradations import Blur, Degradation, Downsample, Noise
from ..degradations.base import steps_of
from ..tasks import Task

# BasicLFSR's test sets, with the number of scenes in each.
SETS = {"EPFL": 10, "HCI_new": 4, "HCI_old": 2, "INRIA_Lytro": 5, "Stanford_Gantry": 2}
TRAINING_DATA = "BasicLFSR's 144 scenes"

# The sets of the same names hold other scenes than BasicLFSR's.
_NEW_VIEWS_SETS = {
    "HCI_new": ("bedroom", "bicycle", "dishes", "herbs"),
    "HCI_old": ("buddha", "buddha2", "monasroom", "papillon", "stilllife"),
}


class Published(NamedTuple):
    """One row of a published table."""

    model: str
    scale: int
    parameters: float | None  # In millions.
    scores: str  # PSNR/SSIM for each of `sets`, to the digits that were published, or "-".
    protocol: str = "basiclfsr"
    trained_on: str = TRAINING_DATA
    views: tuple[int, int] = (5, 5)
    sets: Mapping[str, int | tuple[str, ...]] = SETS  # The number of scenes in each, or their names in lower case.

    def scores_on(self, scenes: Mapping[str, Sequence[str]], views: Sequence[int] | None) -> dict[str, str]:
        """Return "PSNR/SSIM" for those of the sets of `scenes` that this row was measured on, from the same `views`."""

        def is_same(names: Sequence[str], published: int | tuple[str, ...]) -> bool:
            return published in (len(names), tuple(sorted(map(str.lower, names))))

        if tuple(views or ()) != self.views:
            return {}
        cells = zip(self.sets.items(), self.scores.split(), strict=True)
        return {name: text for (name, held), text in cells if text != "-" and is_same(scenes.get(name, ()), held)}


ROWS = [
    Published("Bilinear", 2, None, "28.480/0.9180 30.718/0.9192 36.243/0.9709 30.134/0.9455 29.577/0.9310"),
    Published("Bicubic", 2, None, "29.740/0.9376 31.887/0.9356 37.686/0.9785 31.331/0.9577 31.063/0.9498"),
    Published("LFT", 2, 1.11, "34.804/0.9781 37.838/0.9791 44.522/0.9945 36.594/0.9855 40.510/0.9941"),
    Published("DistgSSR", 2, 3.53, "34.809/0.9787 37.959/0.9796 44.943/0.9949 36.586/0.9859 40.404/0.9942"),
    Published("EPIT", 2, 1.42, "34.826/0.9775 38.228/0.9810 45.075/0.9949 36.672/0.9853 42.166/0.9957"),
    Published("OHT-T", 2, 1.28, "34.89/0.9789 38.03/0.9800 44.86/0.9948 36.48/0.9857 40.28/0.9940"),
    Published("OHT-S", 2, 1.74, "35.16/0.9797 38.21/0.9805 44.98/0.9949 36.83/0.9861 40.99/0.9949"),
    Published("OHT-B", 2, 2.26, "35.66/0.9829 38.50/0.9814 45.04/0.9950 37.10/0.9877 41.40/0.9953"),
    Published("SkimLFSR", 2, None, "36.180/0.9837 38.896/0.9825 45.626/0.9955 37.606/0.9881 42.564/0.9962"),
    Published("Bilinear", 4, None, "24.567/0.8158 27.085/0.8397 31.688/0.9256 26.226/0.8757 25.203/0.8261"),
    Published("Bicubic", 4, None, "25.264/0.8324 27.715/0.8517 32.576/0.9344 26.952/0.8867 26.087/0.8452"),
    Published("LFT", 4, 1.16, "29.255/0.9210 31.462/0.9218 37.630/0.9735 31.205/0.9524 31.860/0.9548"),
    Published("DistgSSR", 4, 3.58, "28.992/0.9195 31.380/0.9217 37.563/0.9732 30.994/0.9519 31.649/0.9535"),
    Published("EPIT", 4, 1.47, "29.339/0.9197 31.511/0.9231 37.677/0.9737 31.372/0.9526 32.179/0.9571"),
    Published("OHT-T", 4, 1.69, "29.17/0.9181 31.30/0.9202 37.35/0.9720 31.15/0.9504 31.33/0.9511"),
    Published("OHT-S", 4, 1.77, "29.25/0.9197 31.42/0.9216 37.48/0.9727 31.16/0.9514 31.51/0.9525"),
    Published("OHT-B", 4, 2.31, "29.45/0.9254 31.79/0.9263 37.90/0.9745 31.36/0.9550 32.24/0.9590"),
    Published("SkimLFSR", 4, 2.67, "30.066/0.9308 32.034/0.9290 38.263/0.9763 31.915/0.9572 33.007/0.9631"),
]

# Bicubic's and LF-DMnet's scores at x4, by the blur's sigma and the noise's level.
_BLURRED_AND_NOISY = {
    (0, 0): ("- 27.71/0.852 32.58/0.934 - 26.09/0.845", "- 30.43/0.907 36.44/0.967 - 29.77/0.932"),
    (0, 15): ("- 25.90/0.789 28.55/0.857 - 24.68/0.789", "- 29.55/0.886 34.63/0.951 - 28.62/0.912"),
    (0, 50): ("- 19.53/0.492 20.05/0.501 - 19.18/0.516", "- 28.23/0.859 32.42/0.929 - 26.99/0.878"),
    (0, 90): ("- 14.93/0.276 15.12/0.257 - 14.80/0.304", "- 27.21/0.839 30.88/0.912 - 25.74/0.848"),
    (1.5, 0): ("- 27.02/0.836 31.63/0.923 - 25.15/0.821", "- 30.15/0.900 36.10/0.963 - 29.47/0.924"),
    (1.5, 15): ("- 25.42/0.773 28.16/0.846 - 24.00/0.764", "- 28.98/0.872 33.87/0.942 - 27.91/0.894"),
    (1.5, 50): ("- 19.41/0.478 19.99/0.491 - 18.96/0.493", "- 27.65/0.845 31.81/0.920 - 26.25/0.857"),
    (1.5, 90): ("- 14.89/0.266 15.10/0.252 - 14.72/0.287", "- 26.70/0.826 30.36/0.905 - 25.05/0.829"),
    (3, 0): ("- 25.52/0.803 29.59/0.898 - 23.21/0.766", "- 29.43/0.884 35.10/0.955 - 28.51/0.904"),
    (3, 15): ("- 24.32/0.741 27.12/0.822 - 22.45/0.711", "- 27.76/0.845 32.34/0.924 - 26.22/0.853"),
    (3, 50): ("- 19.09/0.454 19.82/0.476 - 18.41/0.450", "- 26.54/0.821 30.54/0.904 - 24.72/0.814"),
    (3, 90): ("- 14.77/0.250 15.04/0.243 - 14.50/0.258", "- 25.74/0.806 29.43/0.892 - 23.74/0.788"),
    (4.5, 0): ("- 24.36/0.779 28.05/0.879 - 21.80/0.725", "- 28.00/0.854 33.39/0.937 - 26.59/0.860"),
    (4.5, 15): ("- 23.41/0.718 26.19/0.803 - 21.26/0.672", "- 26.55/0.820 30.88/0.906 - 24.64/0.808"),
    (4.5, 50): ("- 18.79/0.438 19.63/0.465 - 17.90/0.420", "- 25.58/0.801 29.45/0.890 - 23.30/0.771"),
    (4.5, 90): ("- 14.65/0.240 14.97/0.237 - 14.29/0.239", "- 24.84/0.788 28.52/0.880 - 22.47/0.748"),
}

_NEW_VIEWS = {  # From 2x2 views to 7x7.
    "LFASR-geo": "34.60/0.937 40.84/0.960",
    "FS-GAF": "37.14/0.966 41.80/0.974",
    "DistgASR": "34.70/0.974 42.18/0.978",
}


def published_rows(task: Task, scale: int, degradation: Degradation | None) -> list[Published]:
    """Return the rows whose inputs were made as ours are."""
    if "basiclfsr" in task.protocols:
        return [row for row in ROWS if row.scale == scale]
    if "distgasr" in task.protocols and degradation is None and _makes_seven_by_seven(task):
        facts = "distgasr", "HCI's training scenes", (2, 2), _NEW_VIEWS_SETS
        return [Published(model, 1, None, scores, *facts) for model, scores in _NEW_VIEWS.items()]
    if "lf-dmnet" in task.protocols and degradation is not None:
        for (sigma, level), (bicubic, network) in _BLURRED_AND_NOISY.items():
            if _effective(steps_of(degradation)) == _effective([Blur(sigma), Downsample(4), Noise(level)]):
                told = "(is told the true blur and noise)"
                return [
                    Published("Bicubic", 4, None, bicubic, "lf-dmnet"),
                    Published("LF-DMnet", 4, None, network, "lf-dmnet", told),
                ]
    return []


def _makes_seven_by_seven(task: Task) -> bool:
    try:
        return task.output_grid((2, 2)) == (7, 7)
    except ValueError:  # Its grid is for other views, such as a row.
        return False


def _effective(steps: list[Degradation]) -> list[Degradation]:
    return [step for step in steps if step not in (Blur(0), Noise(0))]
