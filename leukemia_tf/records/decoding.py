"""Decodes encoded images inside a graph, to the very pixels that `read_image` gives."""

import tensorflow as tf

from leukemia_tf.catalogue.samples import MAX_PIXELS

_JPEG, _PNG, _BMP = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n", b"BM"
_START_OF_SCAN, _APP1, _ORIENTATION_TAG = 0xDA, 0xE1, 0x0112
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)


def decode(data: tf.Tensor) -> tf.Tensor:
    """A string that `is_decodable` accepts, as upright (height, width, 3) uint8 RGB."""

    def jpeg() -> tf.Tensor:
        # The default, faster inverse DCT differs from Pillow's by up to 11 levels.
        pixels = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")
        return _upright(pixels, _orientation(data))

    def png() -> tf.Tensor:
        return _on_white(tf.io.decode_png(data, channels=4))

    def opaque() -> tf.Tensor:
        return tf.io.decode_image(data, channels=3, expand_animations=False)

    def lossless() -> tf.Tensor:
        may_be_clear = (_number(data, 25, 1) >= 4) | _contains(data, b"tRNS")
        return tf.cond(_has(data, 0, _PNG) & may_be_clear, png, opaque)

    return tf.ensure_shape(tf.cond(_has(data, 0, _JPEG), jpeg, lossless), (None, None, 3))


def is_decodable(data: tf.Tensor) -> tf.Tensor:
    """Whether a string is a complete file of a kind that `decode` reads as training did.

    A decoding op that fails takes its whole batch down, so this reads the headers itself.
    """
    return tf.case(
        [
            (_has(data, 0, _JPEG), lambda: _is_plain_jpeg(data)),
            (_has(data, 0, _PNG), lambda: _is_plain_png(data)),
            (_has(data, 0, _BMP), lambda: _is_plain_bmp(data)),
        ],
        default=lambda: tf.constant(False),
    )


def _on_white(rgba: tf.Tensor) -> tf.Tensor:
    colours, alpha = tf.split(tf.cast(rgba, tf.int32), [3, 1], axis=-1)
    return tf.cast((colours * alpha + 255 * (255 - alpha) + 127) // 255, tf.uint8)


def _slice(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    size = tf.cast(tf.strings.length(data), tf.int64)
    start = tf.clip_by_value(tf.cast(start, tf.int64), 0, size)
    return tf.strings.substr(data, start, tf.cast(length, tf.int64))


def _has(data: tf.Tensor, start: tf.Tensor | int, text: bytes) -> tf.Tensor:
    return tf.equal(_slice(data, start, len(text)), text)


def _number(
    data: tf.Tensor, start: tf.Tensor | int, length: int, big_endian: tf.Tensor | bool = True
) -> tf.Tensor:
    """An unsigned integer; bytes past the end count as zero."""
    padded = tf.strings.join([_slice(data, start, length), b"\0" * length])
    digits = tf.cast(tf.io.decode_raw(padded, tf.uint8)[:length], tf.int64)
    places = [tf.constant(256**place, tf.int64) for place in range(length)]
    return tf.reduce_sum(digits * tf.where(big_endian, places[::-1], places))


def _contains(data: tf.Tensor, text: bytes) -> tf.Tensor:
    return tf.size(tf.raw_ops.StringSplitV2(input=[data], sep=text, maxsplit=1).values) > 1


def _within_limit(height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    return (height > 0) & (width > 0) & (height <= MAX_PIXELS // tf.maximum(width, 1))


def _jpeg_segments(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Offsets of the scan, the frame header and the EXIF block; the last two are 0 if absent."""

    def before_scan(at: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return _has(data, at, b"\xff") & ~_has(data, at + 1, bytes([_START_OF_SCAN]))

    def step(at: tf.Tensor, frame: tf.Tensor, exif: tf.Tensor) -> tuple[tf.Tensor, ...]:
        header = _number(data, at + 1, 3)
        marker, length = header // 65536, header % 65536
        is_frame = tf.reduce_any(tf.equal(marker, _HUFFMAN_FRAMES))
        is_exif = tf.equal(marker, _APP1) & _has(data, at + 4, b"Exif\0\0") & tf.equal(exif, 0)
        following = tf.where(tf.equal(marker, 0xFF), at + 1, at + 2 + length)
        return following, tf.where(is_frame, at, frame), tf.where(is_exif, at + 10, exif)

    start = tuple(tf.constant(offset, tf.int64) for offset in (2, 0, 0))
    return tf.while_loop(before_scan, step, start, shape_invariants=(tf.TensorShape([]),) * 3)


def _orientation(data: tf.Tensor) -> tf.Tensor:
    """A JPEG's EXIF orientation, 1 to 8."""
    _, _, exif = _jpeg_segments(data)

    def read() -> tf.Tensor:
        big = _has(data, exif, b"MM")
        directory = exif + _number(data, exif + 4, 4, big)
        end = directory + 2 + 12 * _number(data, directory, 2, big)
        [entry] = tf.while_loop(
            lambda at: (at < end) & tf.not_equal(_number(data, at, 2, big), _ORIENTATION_TAG),
            lambda at: [at + 12],
            [directory + 2],
        )
        is_long = tf.equal(_number(data, entry + 2, 2, big), 4)
        value = tf.where(
            is_long, _number(data, entry + 8, 4, big), _number(data, entry + 8, 2, big)
        )
        return tf.where((entry < end) & (value >= 1) & (value <= 8), value, 1)

    return tf.cond(exif > 0, read, lambda: tf.constant(1, tf.int64))


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def turn() -> tf.Tensor:
        turned = tf.cond(orientation >= 5, lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
        rows = tf.reduce_any(tf.equal(orientation, (3, 4, 7, 8)))
        columns = tf.reduce_any(tf.equal(orientation, (2, 3, 6, 7)))
        return tf.reverse(turned, tf.where([rows, columns])[:, 0])

    return tf.cond(orientation > 1, turn, lambda: pixels)


def _is_plain_jpeg(data: tf.Tensor) -> tf.Tensor:
    scan, frame, _ = _jpeg_segments(data)
    return (
        _has(data, scan, bytes([0xFF, _START_OF_SCAN]))
        & (frame > 0)
        & _has(data, frame + 4, b"\x08")
        & _within_limit(_number(data, frame + 5, 2), _number(data, frame + 7, 2))
        & (_has(data, frame + 9, b"\x01") | _has(data, frame + 9, b"\x03"))
        & _contains(_slice(data, scan, -1), b"\xff\xd9")
    )


def _is_plain_png(data: tf.Tensor) -> tf.Tensor:
    return (
        _within_limit(_number(data, 16, 4), _number(data, 20, 4))
        & (_number(data, 24, 1) <= 8)
        & _contains(data, b"IEND\xaeB`\x82")
        & ~_contains(data, b"eXIf")
    )


def _is_plain_bmp(data: tf.Tensor) -> tf.Tensor:
    offset, header, width, height, compression = (
        _number(data, at, 4, big_endian=False) for at in (10, 14, 18, 22, 30)
    )
    height = tf.minimum(height, 2**32 - height)  # Stored negative when rows run downwards.
    bits = _number(data, 28, 2, big_endian=False)
    size = offset + (bits * width + 31) // 32 * 4 * height
    return (
        (header >= 40)
        & tf.equal(compression, 0)
        & (tf.equal(bits, 24) | tf.equal(bits, 32))
        & _within_limit(height, width)
        & tf.equal(size, tf.cast(tf.strings.length(data), tf.int64))
    )
