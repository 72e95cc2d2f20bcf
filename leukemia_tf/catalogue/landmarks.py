"""A digest of an image that survives turning, shifting, zooming and cropping: its SIFT keypoints.

Each landmark keeps its place and one bit for each of SIFT's 128 bins, and no pixel.
"""

import cv2
import numpy as np

COUNT = 40
BITS = 128
# x and y are measured from the centre, in units of the picture's mean side.
LANDMARK = np.dtype(
    [("x", "f2"), ("y", "f2"), ("size", "f2"), ("angle", "f2"), ("bits", "u1", BITS // 8)]
)
# A mirror reverses the rows of SIFT's 4 x 4 grid, and the sense of its 8 directions.
MIRRORED = np.arange(BITS).reshape(4, 4, 8)[::-1][..., -np.arange(8)].ravel()

_SIDE = 68
_BLACK_UP_TO = 12
# A candidate's strength counts for less away from the centre, which crops and turns keep.
_CENTRE_SPREAD = 0.3


def landmarks(pixels: np.ndarray) -> np.ndarray:
    """(COUNT,) of LANDMARK from uint8 RGB. Unused places have size 0."""
    found = np.zeros(COUNT, LANDMARK)
    view = _view(pixels)
    sift = cv2.SIFT_create(contrastThreshold=0.02)
    points, bins = sift.detectAndCompute(view, None)
    if not points:
        return found
    x, y, size, angle, strength = np.array([(*p.pt, p.size, p.angle, p.response) for p in points]).T
    x, y = (x - (view.shape[1] - 1) / 2) / _SIDE, (y - (view.shape[0] - 1) / 2) / _SIDE
    worth = np.sqrt(size) * strength * np.exp(-(x**2 + y**2) / (2 * _CENTRE_SPREAD**2))
    best = np.argsort(-worth, kind="stable")[:COUNT]
    kept = found[: len(best)]
    kept["x"], kept["y"], kept["size"] = x[best], y[best], size[best] / _SIDE
    kept["angle"] = np.radians(angle[best])
    kept["bits"] = np.packbits(bins[best] > np.median(bins[best], axis=1, keepdims=True), axis=1)
    return found


def _view(pixels: np.ndarray) -> np.ndarray:
    """Small, grey and of even contrast.

    Black fill is cut or painted away: its outline is alike in any two turned pictures, and in any
    two round cells that were cut out.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    left, top, width, height = cv2.boundingRect(np.uint8(grey > _BLACK_UP_TO))
    if min(width, height) < 16:
        return np.zeros((16, 16), np.uint8)
    grey = grey[top : top + height, left : left + width]
    scale = _SIDE / np.sqrt(width * height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    shown = cv2.resize(np.float32(grey > _BLACK_UP_TO), size, interpolation=cv2.INTER_AREA)
    shown = cv2.erode(np.float32(shown > 0.9), np.ones((3, 3)))
    small = cv2.resize(np.float32(grey), size, interpolation=cv2.INTER_AREA)

    def around(values: np.ndarray, sigma: float) -> np.ndarray:
        total, weight = (cv2.GaussianBlur(part, (0, 0), sigma) for part in (values * shown, shown))
        return total / (weight + 1e-3)

    detail = (small - around(small, 3.5)) * shown
    evened = detail / np.sqrt(around(detail**2, 3.0) + 1.0)
    return np.clip(128 + 45 * evened, 0, 255).astype(np.uint8)
