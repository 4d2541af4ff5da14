"""The steps of Ancuti et al.'s fusion, on (H, W, 3) float32 images."""

import cv2
import numpy as np

_LEVELS = 5
_EXPOSURE_SIGMA = 0.25


def fuse(balanced: np.ndarray) -> np.ndarray:
    """Blend a white-balanced image with its contrast-enhanced copy."""
    lab = cv2.cvtColor(cv2.bilateralFilter(balanced, 5, 0.05, 2), cv2.COLOR_RGB2Lab)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply((2.55 * lab[..., 0]).round().astype(np.uint8)) / 2.55
    inputs = [balanced, cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)]
    weights = [_weight(image) for image in inputs]
    return _blended(inputs[0], inputs[1], weights[0] / (weights[0] + weights[1]), _LEVELS)


def _weight(image: np.ndarray) -> np.ndarray:
    """Sum the weight maps for Laplacian contrast, local contrast, saliency and exposedness."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab) / np.float32(100)
    smooth, lightness = cv2.GaussianBlur(lab, (5, 5), 0), np.ascontiguousarray(lab[..., 0])
    return (
        np.abs(cv2.Laplacian(lightness, cv2.CV_32F))
        + np.abs(lightness - smooth[..., 0])
        + np.linalg.norm(smooth - lab.mean((0, 1)), axis=-1)
        + np.exp(-0.5 * ((lightness - 0.5) / _EXPOSURE_SIGMA) ** 2)
    )


def _blended(first: np.ndarray, second: np.ndarray, share: np.ndarray, levels: int) -> np.ndarray:
    if levels == 1:
        return second + (first - second) * share[..., None]
    smaller = [cv2.pyrDown(image) for image in (first, second, share)]
    size = share.shape[1], share.shape[0]
    details = [image - cv2.pyrUp(small, dstsize=size) for image, small in zip((first, second), smaller, strict=False)]
    coarse = _blended(smaller[0], smaller[1], smaller[2], levels - 1)
    return cv2.pyrUp(coarse, dstsize=size) + _blended(details[0], details[1], share, 1)
