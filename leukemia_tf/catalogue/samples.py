"""From a file's stored samples to upright 8-bit RGB, refusing where that would be a guess."""

import cv2
import numpy as np

MAX_PIXELS = 150_000_000
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; cut it into fields"

# A bright-field picture that fills 16 bits reaches this; cameras of up to 14 bits cannot.
_BEYOND_14_BITS = 2**14


class Refused(Exception):
    """The file is sound, but its right pixels cannot be known or held."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Refused(f"{width}x{height} pixels is {TOO_LARGE}")


def split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey (height, width) or RGB (height, width, 3), and the opacity from 0 to 1 unless opaque."""
    if values.ndim == 2 or values.shape[2] == 3:
        return values, None
    colours, alpha = (values[..., :3], 3) if values.shape[2] > 3 else (values[..., 0], -1)
    if values.shape[2:] == (4,) and values.dtype == np.uint8:
        colours = cv2.cvtColor(values, cv2.COLOR_RGBA2RGB)  # Far quicker than a strided copy.
    opacity = values[..., alpha]
    full = 1 if values.dtype.kind in "fb" else np.iinfo(values.dtype).max
    # A camera of 12 bits in a file of 16 fills the alpha no further than the colours.
    opaque = opacity.min() == opacity.max() >= min(full, 255)
    return colours, None if opaque or values.shape[2] == 1 else opacity / np.float32(full)


def on_white(
    pixels: np.ndarray, opacity: np.ndarray | None, multiplied: bool = False
) -> np.ndarray:
    """Lays uint8 pixels over white, so that what cannot be seen changes no answer.

    With `multiplied`, the file has already scaled them by their opacity.
    """
    if opacity is None:
        return pixels
    opacity = opacity if pixels.ndim == 2 else opacity[..., None]
    shown = pixels if multiplied else pixels * opacity
    return np.clip(shown + 255 * (1 - opacity) + 0.5, 0, 255).astype(np.uint8)


def to_8_bits(values: np.ndarray, bit_depth: int, stated_depth: int = 0) -> np.ndarray:
    """Scales white to 255. `bit_depth` is the user's word and `stated_depth` the file's."""
    if values.dtype == np.uint8 and not stated_depth:
        return values
    if values.dtype.kind not in "ub" and not values.min() >= 0:
        raise Refused(f"its {values.dtype} samples are negative or not numbers; export it as RGB")
    white = _white(values, stated_depth or bit_depth)
    return (values.astype(np.float32) * np.float32(255 / white) + np.float32(0.5)).astype(np.uint8)


def _white(values: np.ndarray, depth: int) -> int:
    top = values.max()
    if values.dtype.kind in "fb" and top <= 1:
        return 1
    if depth and top <= 2**depth - 1:
        return 2**depth - 1
    # A percentile, so that a few hot pixels do not pass a 12-bit picture off as 16-bit.
    if values.dtype == np.uint16 and np.percentile(values[::2, ::2], 99.5) >= _BEYOND_14_BITS:
        return 2**16 - 1
    if depth:
        raise Refused(f"it holds values up to {top}, too high for a --bit_depth of {depth}")
    raise Refused(
        f"its {values.dtype.itemsize * 8}-bit samples (highest {top}) do not show the camera's "
        "bit depth; give it, as in --bit_depth=12"
        + (", or move the file out if it is a mask" if top < 256 else "")
    )


def upright_rgb(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF or TIFF orientation (1 to 8) to a grey or RGB picture."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else np.ascontiguousarray(pixels)
