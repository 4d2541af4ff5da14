"""Figures from the literature, for the rows under ours. All are for 5x5 views under the `basiclfsr` protocol.

They are from the READMEs of BasicLFSR and SkimLFSR, and from Table 1 of the OHT paper.
"""

from typing import NamedTuple

# BasicLFSR's test sets, with the number of scenes in each.
SETS = {"EPFL": 10, "HCI_new": 4, "HCI_old": 2, "INRIA_Lytro": 5, "Stanford_Gantry": 2}
TRAINING_DATA = "BasicLFSR's 144 scenes"


class Published(NamedTuple):
    model: str
    scale: int
    parameters: float | None  # In millions.
    scores: str  # PSNR/SSIM for each of SETS, to the digits that were published.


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
