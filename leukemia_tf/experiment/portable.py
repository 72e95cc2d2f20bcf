"""A run's model in a form that can leave the lab."""

import shutil
from pathlib import Path

from leukemia_tf.experiment import provenance
from leukemia_tf.flags import shown_path
from leukemia_tf.reports.headline import own_score
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import write_json
from leukemia_tf.storage import link_or_copy


def write_portable(run: Run, folder: Path) -> None:
    """The model alone as a run: no name, id, path or picture of the training data."""
    fold = folder / "folds" / run.folds[-1]
    shutil.copytree(run.model_dir / "model", fold / "model", copy_function=link_or_copy)
    for name in ("decision.json", "novelty.npz", "pooling.json", "pooling.npz"):
        if (run.model_dir / name).exists():
            shutil.copy(run.model_dir / name, fold)
    (fold / "seen").mkdir()
    for number, seen in enumerate(provenance.records(run, run.model_dir)):
        seen.without_patients().save(fold / "seen" / f"{number}.npz")
    flags = {
        name: run.flag_text(name) if name in ("weights", "init_from") else value
        for name, value in run.flags.items()
    }
    flags |= {"images": "", "labels": "", "patient_pattern": "", "beam_pipeline_options": ""}
    if "members" in flags:
        flags["members"] = [shown_path(name) for name in run.flags["members"]]
    private = {"notes": [], "warnings": [], "left_out": [], "flags": flags}
    write_json(
        run.info | private | {"folds": [fold.name], "measured": own_score(run)}, folder / "run.json"
    )
    output.finish(fold)
    output.finish(folder)
