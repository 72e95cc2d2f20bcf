"""From patients' folders and a sheet of diagnoses to a new patient's answer, with no download."""

from pathlib import Path

import pandas as pd

from leukemia_tf import cache
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.catalogue.synthetic import write_patients
from leukemia_tf.experiment.loop import run_experiment
from leukemia_tf.experiment.predict import predict
from leukemia_tf.runs.flagfiles import resolve
from leukemia_tf.storage import BUILTIN

NEW_PATIENT = "new_patient"


def run_demo(out: Path) -> pd.DataFrame:
    """Returns the answers for the new patient's cells."""
    data = cache.made(cache.place("synthetic_smears", "patients"), write_patients)
    request = resolve(
        images=data / "cells",
        labels=data / "diagnoses.csv",
        positive_class="leukemia",
        backbone=BUILTIN,
    )
    run_experiment(request, out, out / "members", synthetic=True)
    return predict(DataSpec(str(data / "new")), out / NEW_PATIENT, str(out))
