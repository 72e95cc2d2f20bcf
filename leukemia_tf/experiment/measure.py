"""`measure`: every cell's features as a spreadsheet, its mask, and a gallery of overlays."""

import shutil
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from leukemia_tf.catalogue.images import UnreadableImage, read_image
from leukemia_tf.errors import UserError
from leukemia_tf.experiment.inputs import pictures_of, refuse_unreadable
from leukemia_tf.features import measurement
from leukemia_tf.features.drawing import overlay
from leukemia_tf.features.masks import Masks
from leukemia_tf.features.segmentation import SEGMENTERS
from leukemia_tf.reports.page import data_uri, write_page
from leukemia_tf.runs import output
from leukemia_tf.runs.tables import write_csv, write_json
from leukemia_tf.storage import atomic

COLUMNS = ("image", "review", "reason", "width", "height", "cell_area", *measurement.NAMES)
_RECORD = "measure.json"
# With fewer images than this, starting a process on each core costs more than it saves.
_WORTH_PROCESSES = 300
_MOST_SHOWN = 60


def measure(
    images: Path, out: Path, segmenter: str = "default", skip_bad: bool = False, bit_depth: int = 0
) -> Path:
    """Writes features.csv, masks/ and report.html into `out`, and returns the report's path."""
    if segmenter not in SEGMENTERS:
        raise UserError(f"--segmenter={segmenter}: choose from {', '.join(SEGMENTERS)}.")
    root = images.parent if images.is_file() else images
    names = [picture.name for picture in pictures_of(images)]
    with output.locked(out, str(images)):
        _check_free(out, images)
        with atomic(out / "masks") as draft:
            table, left_out = _measure_all(root, names, draft, segmenter, skip_bad, bit_depth)
            write_json({"segmenter": segmenter, "left_out": left_out}, out / _RECORD)
            shutil.rmtree(out / "masks", ignore_errors=True)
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


def _check_free(out: Path, images: Path) -> None:
    """An earlier measurement is replaced; anybody else's masks or report are not."""
    output.claim(out, "measure", ("features.csv", "masks", "report.html"))
    if images.resolve().is_relative_to((out / "masks").resolve()):
        raise UserError(f"--images={images} would be replaced by new masks. Choose another --out.")


def _measure_all(
    root: Path, names: list[str], masks: Path, segmenter: str, skip_bad: bool, bit_depth: int
) -> tuple[pd.DataFrame, list[dict[str, str]]]:
    def measure_one(name: str) -> Any:
        return joblib.delayed(measurement.measure_file)(
            root / name, masks / f"{name}.png", segmenter, bit_depth
        )

    workers = "processes" if len(names) >= _WORTH_PROCESSES else "threads"
    results = joblib.Parallel(-1, prefer=workers, return_as="generator")(map(measure_one, names))
    progress = tqdm(results, "Measuring", len(names), leave=False, unit="image", delay=2)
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
        mask = read_image(out / "masks" / f"{row.image}.png")[..., 0]
        picture = overlay(read_image(root / row.image, bit_depth), Masks(mask > 0, mask > 128), 240)
        caption = f"{row.image}: {row.reason}" if row.reason else row.image
        pictures.append({"src": data_uri(picture), "caption": caption, "legend": ""})
    return pictures
