"""TIFFs as microscope software writes them: deep, planar, pyramidal, or behind a thumbnail."""

import io
import logging
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from leukemia_tf.catalogue import samples

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)

# A broken file is reported once, with its name, by the caller.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def decode(data: bytes, bit_depth: int) -> np.ndarray:
    """The first of the file's largest pages, as uint8 RGB."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = list(file.pages)
        if not pages:
            raise ValueError("the TIFF has no page")
        page = max(pages, key=lambda page: page.imagewidth * page.imagelength)
        samples.check_size(page.imagewidth, page.imagelength)
        if page.samplesperpixel > 5 or page.imagedepth > 1:
            raise samples.Refused(f"a {page.axes} stack of shape {page.shape}; export it as RGB")
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max() > len(data):
            raise ValueError(f"it ends after {len(data):,} of {ends.max():,} bytes")

        planes = sum(other.shape == page.shape for other in pages)
        planes = max(planes, (file.imagej_metadata or {}).get("images", 1))
        if planes > 1 and page.samplesperpixel == 1:
            values = _composite(file, planes)
            pixels = samples.to_8_bits(values, bit_depth, _stated_depth(page, values))
        else:
            pixels = _page_pixels(page, bit_depth)
        return samples.upright_rgb(pixels, page.tags.valueof("Orientation", 1))


def _page_pixels(page: Any, bit_depth: int) -> np.ndarray:
    jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    decodes_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and jpeg and page.axes == "YXS"
    values = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        values = np.moveaxis(values, 0, -1)

    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[values]
    if page.photometric == PHOTOMETRIC.SEPARATED and values.dtype == np.uint8:
        size = (page.imagewidth, page.imagelength)
        return np.array(Image.frombytes("CMYK", size, values[..., :4].tobytes()).convert("RGB"))
    if not (page.photometric in (*_GREY, PHOTOMETRIC.RGB) or decodes_to_rgb):
        space = getattr(page.photometric, "name", page.photometric)
        raise samples.Refused(f"its colour space is {space}; export it as RGB")
    if page.photometric in _GREY and page.samplesperpixel > 2:
        raise samples.Refused(
            f"it has {page.samplesperpixel} channels of unstated colour; export it as RGB"
        )

    values, opacity = samples.split_alpha(values)
    pixels = samples.to_8_bits(values, bit_depth, _stated_depth(page, values))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = 255 - pixels
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    if extra == EXTRASAMPLE.UNSPECIFIED:
        return pixels
    return samples.on_white(pixels, opacity, multiplied=extra == EXTRASAMPLE.ASSOCALPHA)


def _composite(file: tifffile.TiffFile, planes: int) -> np.ndarray:
    """ImageJ's red, green and blue planes as one picture. Other stacks have no one reading."""
    imagej = file.imagej_metadata or {}
    tints = [tuple(table[:, -1] > 0) for table in imagej.get("LUTs", [])]
    is_rgb = not tints or np.array_equal(tints, np.eye(3))
    if planes != 3 or imagej.get("channels") != 3 or not is_rgb:
        raise samples.Refused(
            f"a stack of {planes} grey planes, which may be channels or slices; export it as RGB"
        )
    return np.moveaxis(file.series[0].asarray(maxworkers=1), 0, -1)


def _stated_depth(page: Any, values: np.ndarray) -> int:
    if page.bitspersample not in (8, 16, 32, 64):
        return page.bitspersample
    white = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    # Writers also use this tag for the picture's brightest value, or for the container's.
    stated = values.dtype == np.uint16 and white in (2**10 - 1, 2**12 - 1, 2**14 - 1)
    return white.bit_length() if stated else 0
