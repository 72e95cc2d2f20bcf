"""What a reader must know before any score: the marks under a title, and the warnings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from leukemia_tf.catalogue.spec import some
from leukemia_tf.runs.folder import Run

_CAUTIONS = {
    "synthetic": "The images are synthetic. Results on them show that the software works, and "
    "say nothing about real blood smears.",
    "paper's protocol": "The paper's protocol splits by image, so a patient or a copy of a "
    "picture can be on both sides. Such scores are for comparing with the paper, and overstate "
    "what a new patient would get.",
    "image-level": "These results are image-level: patients are not known for every image, so "
    "cells of one person may be in both the training and the test data, and the intervals may be "
    "too narrow.",
}


def marks(runs: Sequence[Run]) -> dict[str, str]:
    """Each mark that holds for any of the runs, with its warning or ""."""
    found = []
    for run in runs:
        paper = run.info["protocol"] == "paper"
        found += ["synthetic"] * run.info["synthetic"] + ["paper's protocol"] * paper
        # Known patients mean little once the split has ignored them.
        leaks = paper and run.kind == "train"
        found.append("image-level" if leaks else run.info["level"])
    cautions = dict(_CAUTIONS)
    if not any(run.scored and run.info["level"] == "image-level" for run in runs):
        del cautions["image-level"]
    return {mark: cautions.get(mark, "") for mark in found}


def findings(run: Run, severity: str) -> list[str]:
    """What the audit of the run's data found."""
    audit = run.optional("audit.json") or {"findings": []}
    return [found["text"] for found in audit["findings"] if found["severity"] == severity]


def alarms(run: Run) -> list[str]:
    """The audit's alarms, and the warnings of the run and of its scores."""
    of_scores = run.metrics()["warnings"] if run.scored else []
    return list(dict.fromkeys([*findings(run, "alarm"), *of_scores, *run.info["warnings"]]))


def shared_alarms(runs: Mapping[str, Run]) -> list[str]:
    """Each alarm once, with the runs that raised it unless all did. The commonest come first."""
    raised = defaultdict(list)
    for name, run in runs.items():
        for text in alarms(run):
            raised[text].append(name)
    return [
        text if len(names) == len(runs) else f"{some(names, 3)}: {text}"
        for text, names in sorted(raised.items(), key=lambda item: -len(item[1]))
    ]
