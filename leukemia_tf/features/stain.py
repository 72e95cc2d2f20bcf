"""What stains mean in any lab: colours are measured against the slide's own background."""

import cv2
import numpy as np

# Stray light, as a share of the background. Without it the darkest pixels would swamp the rest.
FLARE = 0.25
# Darker pixels were never imaged: a scan's edge, or the ground of a cut-out cell.
BLACK = 10
# `nuclear_evidence` of red cells stays below this, and that of nuclei rises above it.
LEAST_EVIDENCE = 0.2


def resize_to(pixels: np.ndarray, side: int) -> np.ndarray:
    """The image with its longer side `side` pixels long."""
    scale = side / max(pixels.shape[:2])
    size = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def imaged(pixels: np.ndarray) -> np.ndarray:
    """Where the image is not black."""
    return cv2.inRange(pixels, (0, 0, 0), (BLACK,) * 3) == 0


def is_cut_out(pixels: np.ndarray) -> bool:
    """Whether cells stand on a black ground, as in C-NMC, and not on a slide."""
    lit = imaged(pixels)
    frame = np.concatenate([lit[0], lit[-1], lit[:, 0], lit[:, -1]])
    return bool(frame.mean() < 0.2 and lit.mean() < 0.55)


def background_colour(pixels: np.ndarray) -> np.ndarray:
    """The RGB of bare slide: bright in green, which every blood stain absorbs."""
    step = max(1, max(pixels.shape) // 80)
    sample = pixels[::step, ::step].reshape(-1, 3)
    if is_cut_out(pixels):
        # No slide shows, so the light is taken to be as bright as the cells' brightest channel.
        peaks = sample.max(axis=1)
        return np.full(3, np.quantile(peaks[peaks > BLACK], 0.95) if peaks.max() > BLACK else 255)
    brightest_last = sample[np.argsort(sample[:, 1], kind="stable")]
    count = len(sample)
    return np.median(brightest_last[int(0.85 * count) : int(0.97 * count) + 1], axis=0)


def optical_density(pixels: np.ndarray) -> np.ndarray:
    """log(background / pixel) for R, G and B, float32: 0 on bare slide and where not imaged."""
    transmitted = np.arange(256)[:, None] / np.maximum(background_colour(pixels), BLACK)
    table = np.log((1 + FLARE) / (transmitted + FLARE))
    density = cv2.LUT(pixels, table[None].astype(np.float32))
    return cv2.copyTo(density, imaged(pixels).view(np.uint8))


def chromatin(density: np.ndarray) -> np.ndarray:
    """How purple each pixel is. Chromatin absorbs green and passes blue; haemoglobin takes both."""
    return density[..., 1] - 0.8 * density[..., 2]


def nuclear_evidence(density: np.ndarray) -> np.ndarray:
    """Like `chromatin`, but so strict on blue that even a pile of red cells scores about 0."""
    return density[..., 1] - 1.5 * density[..., 2]
