"""One HTML file that opens offline: escaped text, inline pictures, no script."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from leukemia_tf import __version__
from leukemia_tf.catalogue.images import jpeg_bytes
from leukemia_tf.runs.ownership import writing

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("leukemia_tf.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(template_name: str, path: Path, /, **values: Any) -> Path:
    """Renders a file of templates/, which extends base.html, to `path`."""
    page = _TEMPLATES.get_template(template_name).render(version=__version__, **values)
    with writing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return path


def data_uri(pixels: np.ndarray, longest_side: int = 320) -> str:
    """uint8 RGB as the `src` of an <img>."""
    return embedded(jpeg_bytes(pixels, longest_side), "image/jpeg")


def embedded(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
