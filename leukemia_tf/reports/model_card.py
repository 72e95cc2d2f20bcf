"""The page that travels with an exported model. It names no patient and shows no image."""

from pathlib import Path

from leukemia_tf.reports import caveats
from leukemia_tf.reports.headline import own_score
from leukemia_tf.reports.methods_text import choices
from leukemia_tf.reports.page import write_page
from leukemia_tf.runs.folder import Run


def write_model_card(run: Run, path: Path, examples: dict[str, str]) -> None:
    splits = run.splits() if (run.path / "splits.csv").exists() else None
    counts = {} if splits is None else splits["label"].value_counts().to_dict()
    write_page(
        "model_card.html",
        path,
        title=f"Model card: {run.flags['name']}",
        marks=caveats.marks([run]),
        verdict=own_score(run),
        alarms=caveats.findings(run, "alarm"),
        classes={name: counts.get(name) for name in run.classes},
        by_patient=run.info.get("unit") == "patient",
        model=" ".join([f"It is {run.recipe.model()}.", *choices(run)]),
        examples=examples,
    )
