"""Audits a data set without training on it."""

import dataclasses
from pathlib import Path

from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.experiment.description import describe
from leukemia_tf.reports.audit_report import write_audit
from leukemia_tf.runs import output


def run_audit(data: DataSpec, out: Path) -> Path:
    """Writes audit.json and audit.html. Unreadable images are findings here, not errors."""
    with output.claim(out, "audit", "", data.labels):
        catalogue = load_catalogue(dataclasses.replace(data, skip_bad=True))
        print(describe(catalogue, "audit.json"), flush=True)
        return write_audit(catalogue, out)
