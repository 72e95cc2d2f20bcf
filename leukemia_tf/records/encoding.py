"""The bytes that stand for an image in the records and in a request to the served model."""

import cv2
import numpy as np

from leukemia_tf.catalogue.images import decode_image, jpeg_complaint, open_header

_JPEG = b"\xff\xd8\xff"
_PNG = b"\x89PNG\r\n\x1a\n"


def graph_bytes(data: bytes, name: str, bit_depth: int = 0) -> bytes:
    """`data` if a TensorFlow graph decodes it to `read_image`'s pixels, else a lossless PNG."""
    return data if graph_reads(data) else png_bytes(decode_image(data, name, bit_depth))


def graph_reads(data: bytes) -> bool:
    """True for faultless grey and RGB JPEGs, and for upright, opaque PNGs of up to 8 bits."""
    if data.startswith(_PNG):
        plain = len(data) > 25 and data[24] <= 8 and data[25] < 4  # Bit depth, and no alpha.
        return plain and b"eXIf" not in data and b"tRNS" not in data
    if not data.startswith(_JPEG):
        return False
    try:
        return open_header(data).mode in ("L", "RGB") and not jpeg_complaint(data)
    except Exception:  # decode_image names the cause.
        return False


def png_bytes(pixels: np.ndarray) -> bytes:
    """A lossless PNG of uint8 RGB, in one channel if the picture is grey."""
    sample = pixels[::16, ::16]
    grey = all((part == part[..., :1]).all() for part in (sample, pixels))
    stored = pixels[..., 0] if grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", stored)[1].tobytes()
