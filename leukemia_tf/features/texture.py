"""Grey-level co-occurrence (GLCM) features of a cell: six for each of R, G and B."""

import cv2
import numpy as np

from leukemia_tf.features import masks

LEVELS = 32
# Rows and columns to the neighbour at 0, 45, 90 and 135 degrees.
OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))
CHANNELS = ("red", "green", "blue")
PROPERTIES = ("contrast", "correlation", "energy", "homogeneity", "mean", "variance")
NAMES = tuple(f"glcm_{channel}_{name}" for channel in CHANNELS for name in PROPERTIES)


def texture(pixels: np.ndarray, cell: np.ndarray) -> dict[str, float]:
    """The features by name, of uint8 RGB `pixels` inside the mask `cell`."""
    box = masks.window(cell)
    planes = cv2.split(pixels[box] // (256 // LEVELS))
    return {
        f"glcm_{channel}_{name}": value
        for channel, plane in zip(CHANNELS, planes, strict=True)
        for name, value in properties(cooccurrence(plane, cell[box], LEVELS)).items()
    }


def cooccurrence(
    plane: np.ndarray,
    mask: np.ndarray,
    levels: int,
    offsets: tuple[tuple[int, int], ...] = OFFSETS,
) -> np.ndarray:
    """The symmetric (levels, levels) shares of the pairs that lie wholly inside `mask`."""
    # Pixels outside take a level that the histogram leaves out.
    padded = cv2.copyMakeBorder(
        np.where(mask, plane, np.uint8(levels)), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=levels
    )
    height, width = plane.shape
    counts = np.zeros((levels, levels))
    for down, right in offsets:
        pair = [padded[1:-1, 1:-1], padded[1 + down :, 1 + right :][:height, :width]]
        counts += cv2.calcHist(pair, [0, 1], None, [levels] * 2, [0, levels] * 2)
    return (counts + counts.T) / (2 * counts.sum())


def properties(shares: np.ndarray) -> dict[str, float]:
    """The paper's six properties of a symmetric matrix P.

    Energy is sum P^2 and homogeneity is sum P / (1 + |i - j|); scikit-image takes the root of the
    first and squares the difference in the second. A flat region has correlation 1, as there.
    """
    i, j = np.indices(shares.shape)
    mean = (i * shares).sum()
    variance = ((i - mean) ** 2 * shares).sum()
    covariance = ((i - mean) * (j - mean) * shares).sum()
    return {
        "contrast": ((i - j) ** 2 * shares).sum(),
        "correlation": covariance / variance if variance > 1e-12 else 1.0,
        "energy": (shares**2).sum(),
        "homogeneity": (shares / (1 + np.abs(i - j))).sum(),
        "mean": mean,
        "variance": variance,
    }
