"""Reads an image file as the 8-bit RGB picture that a viewer would show."""

import io
import os
import re
import struct
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image, ImageFile, UnidentifiedImageError

from leukemia_tf.catalogue import samples, tiff
from leukemia_tf.errors import UserError

FORMAT_NAMES = "JPEG, JPEG 2000, PNG, TIFF, BMP, WebP, AVIF or GIF"
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "JPEG2000", "AVIF")
# libjpeg's words for a picture that it would finish with made-up blocks.
_JPEG_DAMAGE = re.compile("premature end|bad Huffman code|instead of RST", re.IGNORECASE)
_ORIENTATION_TAG = 274

# samples.MAX_PIXELS is the limit; Pillow would start to warn below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(UserError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}."


def read_image(path: str | os.PathLike, bit_depth: int = 0) -> np.ndarray:
    """The file's picture as uint8 RGB of shape (height, width, 3).

    `bit_depth` says how many bits a camera filled in a 16-bit file that does not say so itself.
    """
    return decode_image(read_bytes(path), str(path), bit_depth)


def read_bytes(path: str | os.PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UnreadableImage(str(path), f"cannot be opened ({error.strerror})") from error


def decode_image(data: bytes, name: str, bit_depth: int = 0) -> np.ndarray:
    """As `read_image`, from the file's bytes. The content decides the format, not `name`."""
    if not data:
        raise UnreadableImage(name, "the file is empty")
    try:
        decode = tiff.decode if data.startswith(tiff.SIGNATURES) else _decode_with_pillow
        return decode(data, bit_depth)
    except samples.Refused as refusal:
        raise UnreadableImage(name, str(refusal)) from None
    except UnidentifiedImageError:
        raise UnreadableImage(name, f"not a {FORMAT_NAMES} image") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(name, samples.TOO_LARGE) from None
    except Exception as error:  # Each codec has its own exceptions for broken input.
        raise UnreadableImage(name, f"the file is truncated or damaged ({error})") from error


def open_header(data: bytes) -> ImageFile.ImageFile:
    """Pillow's view of anything but a TIFF, with no pixel decoded yet."""
    return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)


def file_format(data: bytes) -> str:
    """The format of a readable image, such as JPEG."""
    return "TIFF" if data.startswith(tiff.SIGNATURES) else str(open_header(data).format)


def has_image_header(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if not file.read(4).startswith(tiff.SIGNATURES):
                Image.open(file, formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def jpeg_complaint(data: bytes) -> str:
    """What libjpeg, which TensorFlow decodes with, holds against a JPEG; "" if nothing.

    Pillow hides these, and stops reading before faults that are fatal to TensorFlow.
    """
    try:
        simplejpeg.decode_jpeg(data, min_height=1, min_width=1, strict=True)
    except ValueError as error:
        return str(error)
    return ""


def from_pillow(image: Image.Image) -> np.ndarray:
    """The upright uint8 RGB of an opened picture of up to 8 bits."""
    if image.mode.startswith(("I", "F")):
        raise UserError(f"A PIL image of mode {image.mode} has no known white: give its file.")
    wanted = "RGBA" if image.has_transparency_data else "RGB"
    pixels = np.array(image if image.mode == wanted else image.convert(wanted))
    return samples.upright_rgb(samples.on_white(*samples.split_alpha(pixels)), _orientation(image))


def jpeg_bytes(pixels: np.ndarray, longest_side: int) -> bytes:
    """uint8 RGB as a JPEG, shrunk to `longest_side` if it is larger."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((longest_side, longest_side))
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def _decode_with_pillow(data: bytes, bit_depth: int) -> np.ndarray:
    image = open_header(data)
    samples.check_size(*image.size)
    _check_whole(image, data)
    # Pillow would keep only the high bytes of these.
    if image.format == "PNG" and data[24] == 16:
        values = imagecodecs.png_decode(data)
    elif image.format == "JPEG2000":
        values = imagecodecs.jpeg2k_decode(data)
    else:
        return from_pillow(image)
    colours, opacity = samples.split_alpha(values)
    pixels = samples.on_white(samples.to_8_bits(colours, bit_depth), opacity)
    return samples.upright_rgb(pixels, _orientation(image))


def _check_whole(image: ImageFile.ImageFile, data: bytes) -> None:
    """Pillow would decode a damaged or half-copied JPEG, and a PNG with flipped bits."""
    if image.format == "PNG":
        open_header(data).verify()
    elif image.format in ("JPEG", "MPO"):
        # Opening stops at the picture's own data, past any thumbnail and its end marker.
        if image.fp and data.find(b"\xff\xd9", image.fp.tell()) < 0:
            raise ValueError("the JPEG has no end marker")
        if _JPEG_DAMAGE.search(complaint := jpeg_complaint(data)):
            raise ValueError(complaint)


def _orientation(image: Image.Image) -> int:
    # Not `getexif`: it also follows XMP, which viewers and the serving graph do not.
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
    except (SyntaxError, struct.error):  # Broken metadata does not spoil the picture.
        return 1
    return exif.get(_ORIENTATION_TAG, 1)
