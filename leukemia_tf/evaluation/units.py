"""What a run is judged by: its patients where the label is theirs, and otherwise its images."""

import dataclasses
import functools
from typing import Any

import pandas as pd

from leukemia_tf.evaluation.metrics import score_rows
from leukemia_tf.evaluation.patients import pool_patients
from leukemia_tf.runs.folder import Run


@dataclasses.dataclass
class Units:
    run: Run

    @functools.cached_property
    def by_image(self) -> dict[str, Any]:
        return self.run.metrics()

    @functools.cached_property
    def noun(self) -> str:
        info = self.run.info
        # Format 1 stored no unit.
        grouped = (
            self.run.scored and info["level"] == "patient-level" and info["protocol"] != "paper"
        )
        return info.get("unit") or ("patient" if grouped and self.by_image["patients"] else "image")

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """A row a unit, with its name in the column `noun`."""
        if self.noun == "image":
            return self.run.predictions()
        stored = self.run.patients()
        return pool_patients(self.run.predictions(), self.run.classes) if stored is None else stored

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        """With the keys of metrics.json, whose `images` then counts the units."""
        if self.noun == "image":
            return self.by_image
        if "review" in self.by_image["patients"]:
            return self.by_image["patients"]
        return score_rows(self.rows, self.run.classes, self.run.info["positive_class"], "patient")
