"""Two small grey views of each image, and the test of whether two images are one picture.

Shape alone would link distinct cells: any two round nuclei cut out on black correlate well. So
the views are compared by their detail, with its contrast evened out, and sparse pictures must
also agree in the faint texture inside the cell.
"""

import cv2
import numpy as np
from scipy import fft, ndimage

SIDE = 32
FREQUENCIES = 10

# Correlations that copies reach and distinct cells do not: docs/audit.md has the measurements.
_WHOLE_FROM = 0.88
_CENTRE_FROM = 0.85
_TEXTURE_FROM = 0.6
_BRIGHTNESS_WITHIN = 2.0
_SPARSE_BELOW = 0.85  # The share of the picture that has any detail.


def signature(pixels: np.ndarray) -> np.ndarray:
    """uint8 (2, SIDE, SIDE): the whole picture, and its middle at twice the resolution."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    method = cv2.INTER_AREA if min(grey.shape) >= 2 * SIDE else cv2.INTER_LINEAR
    fine = cv2.resize(grey, (2 * SIDE, 2 * SIDE), interpolation=method)
    middle = slice(SIDE // 2, -SIDE // 2)
    whole = cv2.resize(fine, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return np.stack([whole, fine[middle, middle]])


def spectra(signatures: np.ndarray) -> np.ndarray:
    """The low frequencies of both views' detail, of unit length: (n, 2, F, F).

    A flip changes only their signs, and a transposition transposes them.
    """
    basis = fft.dct(np.eye(SIDE, dtype=np.float32), axis=0, norm="ortho")[:FREQUENCIES]
    detail, energy = _detail(signatures)
    return _unit(basis @ (detail / np.sqrt(energy + 4)) @ basis.T)


def best_turn(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For pairs of spectra: which of the 8 turns of `second` fits best, and its correlation."""
    flipped = (-1) ** np.arange(FREQUENCIES)
    signs = [
        np.outer(rows, columns).ravel()
        for rows in (flipped**2, flipped)
        for columns in (flipped**2, flipped)
    ]
    patterns = np.array(signs, np.float32).T
    scores = np.hstack(
        [
            (first * other).sum(axis=1).reshape(len(first), FREQUENCIES**2) @ patterns
            for other in (second, second.swapaxes(-1, -2))
        ]
    )
    return scores.argmax(axis=1), scores.max(axis=1)


def same_picture(first: np.ndarray, second: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """For pairs of signatures, and the turn that `best_turn` found for each."""
    second = second.copy()
    for bit, turn in (
        (4, np.matrix_transpose),
        (2, lambda v: v[..., ::-1, :]),
        (1, lambda v: v[..., ::-1]),
    ):
        second[turns & bit > 0] = turn(second[turns & bit > 0])
    detail, energy = _detail(np.stack([first, second]))

    def agreement(view: int, weights: np.ndarray) -> np.ndarray:
        left, right = ((detail * weights)[side, :, view] for side in (0, 1))
        both_blank = energy[:, :, view].max(axis=(0, 2, 3)) < 0.1
        return np.where(both_blank, view, (_unit(left) * _unit(right)).sum(axis=(1, 2)))

    evened = 1 / np.sqrt(energy + 4)
    alike = (agreement(0, evened) >= _WHOLE_FROM) & (agreement(1, evened) >= _CENTRE_FROM)
    sparse = (energy[:, :, 0] > 1).mean(axis=(0, 2, 3)) < _SPARSE_BELOW
    brightness = np.abs(first.mean(axis=(2, 3)) - second.mean(axis=(2, 3))).max(axis=1)
    # Muting every strong edge of either picture removes the outline, and leaves the chromatin.
    texture = agreement(1, 1 / (1 + (energy.max(axis=0) / 8) ** 2)) >= _TEXTURE_FROM
    return alike & (~sparse | (texture & (brightness <= _BRIGHTNESS_WITHIN)))


def _detail(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A difference of Gaussians, and its local mean square."""
    values = views.astype(np.float32)
    detail = _blurred(values, 0.6) - _blurred(values, 1.5)
    return detail, _blurred(detail * detail, 1.5)


def _blurred(views: np.ndarray, sigma: float) -> np.ndarray:
    blur = ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0)
    return blur @ views @ blur.T


def _unit(values: np.ndarray) -> np.ndarray:
    """Each item at length 1; a blank one, which is only rounding error, at 0."""
    lengths = np.sqrt((values * values).sum(axis=tuple(range(1, values.ndim)), keepdims=True))
    return values / np.where(lengths > 0.01, lengths, np.inf)
