"""Finds image files, and reads each as the 8-bit RGB picture that a viewer would show."""

import io
import os
import struct
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from leukemia_tf.catalogue import samples, tiff
from leukemia_tf.errors import UserError

MAX_PIXELS = samples.MAX_PIXELS
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
)
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF")
_SYSTEM_FILES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})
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
        raise UnreadableImage(name, "not a JPEG, PNG, TIFF, BMP, WebP or GIF image") from None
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


def _decode_with_pillow(data: bytes, bit_depth: int) -> np.ndarray:
    image = open_header(data)
    samples.check_size(*image.size)
    _check_whole(image, data)
    if image.format == "PNG" and data[24] == 16:  # Pillow would keep only the high bytes.
        pixels = samples.to_8_bits(samples.drop_alpha(imagecodecs.png_decode(data)), bit_depth)
    else:
        image.info.pop("transparency", None)
        pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    return samples.upright_rgb(pixels, _exif_orientation(image))


def _check_whole(image: ImageFile.ImageFile, data: bytes) -> None:
    """Pillow would decode a half-copied JPEG that ends in zeros, and a PNG with flipped bits."""
    if image.format == "PNG":
        open_header(data).verify()
    # Opening stops at the picture's own data, past any thumbnail and its end marker.
    elif (
        image.format in ("JPEG", "MPO") and image.fp and data.find(b"\xff\xd9", image.fp.tell()) < 0
    ):
        raise ValueError("the JPEG has no end marker")


def _exif_orientation(image: Image.Image) -> int:
    # Not `getexif`: it also follows XMP, which viewers and the serving graph do not.
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
    except (SyntaxError, struct.error):  # Broken metadata does not spoil the picture.
        return 1
    return exif.get(_ORIENTATION_TAG, 1)


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def find_files(root: Path) -> list[str]:
    """Sorted posix paths of the files below `root`, but for hidden and system files.

    Links are followed, unless they lead back to a folder that holds them.
    """
    found: list[str] = []

    def walk(folder: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in above:
            return
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise UserError(f"{folder}: cannot be listed ({error.strerror}).") from error
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
                continue
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file() or entry.is_symlink():  # A broken link is reported when read.
                found.append(prefix + entry.name)

    walk(str(root), "", frozenset())
    return sorted(found)


def find_images(root: Path) -> list[Path]:
    """The images below `root`, sorted by their relative path; or `root`, if it is a file."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise UserError(f"{root}: no such file or folder.")
    return [root / name for name in find_files(root) if is_image(name)]
