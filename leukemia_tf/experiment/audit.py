"""Audits a data set without training on it."""

import dataclasses
from pathlib import Path

from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError
from leukemia_tf.reports.audit_report import write_audit
from leukemia_tf.runs import output


def run_audit(data: DataSpec, out: Path) -> Path:
    """Writes audit.json and audit.html. Unreadable images are findings here, not errors."""
    if (out / "run.json").exists():
        raise UserError(f"--out={out} holds a run, with an audit of its own. Choose another.")
    with output.locked(out):
        return write_audit(load_catalogue(dataclasses.replace(data, skip_bad=True)), out)
