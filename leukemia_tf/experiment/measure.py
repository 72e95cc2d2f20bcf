"""`measure`: every cell's features as a spreadsheet, its mask, and a gallery of overlays."""

from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from leukemia_tf import work
from leukemia_tf.cache import digest
from leukemia_tf.catalogue.images import UnreadableImage, read_image
from leukemia_tf.errors import UserError
from leukemia_tf.experiment.description import left_out_lines
from leukemia_tf.experiment.inputs import Folder, refuse_unreadable
from leukemia_tf.features import measurement
from leukemia_tf.features.drawing import overlay
from leukemia_tf.features.masks import Masks
from leukemia_tf.features.segmentation import SEGMENTERS
from leukemia_tf.reports.page import data_uri, write_page
from leukemia_tf.runs import output
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.tables import write_csv, write_json

COLUMNS = ("image", "review", "reason", "width", "height", "cell_area", *measurement.NAMES)
_RECORD = "measure.json"
# With fewer images than this, starting a process on each core costs more than it saves.
_WORTH_PROCESSES = 300
_MOST_SHOWN = 60
_LONGEST_NAME = 255


def measure(
    images: Path, out: Path, segmenter: str = "default", skip_bad: bool = False, bit_depth: int = 0
) -> Path:
    """Writes features.csv, masks/ and report.html into `out`, and returns the report's path."""
    if segmenter not in SEGMENTERS:
        raise UserError(f"--segmenter={segmenter}: choose from {', '.join(SEGMENTERS)}.")
    root = images.parent if images.is_file() else images
    folder = Folder.of(images).checked(skip_bad, _RECORD)
    names = [picture.name for picture in folder.pictures]
    with output.claim(out, "measure", images):
        with writing(out / "masks") as draft:
            draft.mkdir()
            table, unreadable = _measure_all(root, names, draft, segmenter, skip_bad, bit_depth)
        for line in left_out_lines(unreadable, _RECORD):
            print(line)
        left_out = folder.faults + unreadable + folder.no_cells
        write_json({"segmenter": segmenter, "left_out": left_out}, out / _RECORD)
        write_csv(table, out / "features.csv")
        failed = table["review"] == 1
        return write_page(
            "measure.html",
            out / "report.html",
            segmenter=segmenter,
            total=len(table),
            reasons=table.loc[failed, "reason"].value_counts().to_dict(),
            left_out=left_out,
            failures=_gallery(table[failed], root, out, bit_depth),
            overlays=_gallery(table[~failed], root, out, bit_depth),
            summary=table[list(COLUMNS[5:])]
            .astype(float)
            .quantile([0.05, 0.5, 0.95])
            .to_dict("list"),
        )


def _mask_name(image: str) -> str:
    """The image's name and .png. Where that is too long for a file, a digest stands for its end."""
    folder, slash, name = image.rpartition("/")
    if len(name.encode()) > _LONGEST_NAME - len(".png"):
        name = f"{name.encode()[:200].decode(errors='ignore')}-{digest(name)}"
    return f"{folder}{slash}{name}.png"


def _measure_all(
    root: Path, names: list[str], masks: Path, segmenter: str, skip_bad: bool, bit_depth: int
) -> tuple[pd.DataFrame, list[dict[str, str]]]:
    def measure_one(name: str) -> Any:
        return joblib.delayed(measurement.measure_file)(
            root / name, masks / _mask_name(name), segmenter, bit_depth
        )

    workers = "processes" if len(names) >= _WORTH_PROCESSES else "threads"
    results = joblib.Parallel(-1, prefer=workers, return_as="generator")(map(measure_one, names))
    progress = work.progress("Measuring", results, total=len(names))
    rows, left_out = [], []
    for result, name in zip(progress, names, strict=True):
        if isinstance(result, UnreadableImage):
            left_out.append({"image": name, "cause": result.cause})
        else:
            rows.append(result | {"image": name})
    refuse_unreadable(left_out, len(names), skip_bad)
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.astype({"cell_area": "Int64", "nucleus_area": "Int64"}).round(6), left_out


def _gallery(table: pd.DataFrame, root: Path, out: Path, bit_depth: int) -> list[dict[str, str]]:
    """Pictures of rows spread evenly over the table, so that every folder is seen."""
    shown = np.linspace(0, len(table) - 1, min(len(table), _MOST_SHOWN)).round().astype(int)
    pictures = []
    for row in table.iloc[shown].itertuples():
        mask = read_image(out / "masks" / _mask_name(row.image))[..., 0]
        picture = overlay(read_image(root / row.image, bit_depth), Masks(mask > 0, mask > 128), 240)
        caption = f"{row.image}: {row.reason}" if row.reason else row.image
        pictures.append({"src": data_uri(picture), "caption": caption, "legend": ""})
    return pictures
