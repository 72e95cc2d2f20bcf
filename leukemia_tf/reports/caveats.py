"""What a reader must know before any score: the marks under a title, and the warnings."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from leukemia_tf.evaluation.units import Units
from leukemia_tf.runs.folder import Run

SPLIT_BY = {"patient-level": "split by patient", "image-level": "split by image"}
_SYNTHETIC = (
    "The training images are synthetic. These results show that the software works, and say "
    "nothing about real blood smears."
)
_PAPER = (
    "The paper's protocol splits by image, so a patient or a copy of a picture can be on both "
    "sides. Such scores are for comparing with the paper, and can overstate what a new patient "
    "would get."
)
_IMAGE_LEVEL = (
    "These results are image-level: patients are not known for every image, so cells of one "
    "person may be in both the training and the test data, and the intervals may be too narrow."
)


def marks(runs: Sequence[Run]) -> dict[str, str]:
    """Each mark that holds for any of the runs, with its warning, or "" if it needs none."""
    found: dict[str, str] = {}
    for run in runs:
        paper = run.info["protocol"] == "paper"
        leaks = paper and run.kind == "train"
        unknown = run.scored and not leaks and run.info["level"] == "image-level"
        held = {"synthetic": _SYNTHETIC} if run.info["synthetic"] else {}
        held |= {"paper's protocol": _PAPER if leaks else ""} if paper else {}
        held |= (
            {SPLIT_BY[run.info["level"]]: _IMAGE_LEVEL if unknown else ""}
            if run.info["level"]
            else {}
        )
        found |= {mark: found.get(mark) or warning for mark, warning in held.items()}
    return found


def findings(run: Run, severity: str) -> list[str]:
    """What the audit of the run's data found."""
    audit = run.optional("audit.json") or {"findings": []}
    return [found["text"] for found in audit["findings"] if found["severity"] == severity]


def alarms(run: Run) -> list[str]:
    """The audit's alarms, and the warnings of the run and of its scores."""
    of_scores = Units(run).metrics["warnings"] if run.scored else []
    return list(dict.fromkeys([*findings(run, "alarm"), *of_scores, *run.info["warnings"]]))


def shared_alarms(runs: Mapping[str, Run]) -> list[str]:
    """Each alarm once, commonest first. One stands for all that differ only in numbers."""
    raised: dict[str, dict[str, str]] = defaultdict(dict)
    for name, run in runs.items():
        for text in alarms(run):
            raised[re.sub(r"[0-9][0-9.,]*", "0", text)].setdefault(name, text)
    shown = []
    for texts in sorted(raised.values(), key=len, reverse=True):
        name, text = next(iter(texts.items()))
        if len(texts) < len(runs) or len(set(texts.values())) > 1:
            others = f", and similarly in {len(texts) - 1:,} more" if len(texts) > 1 else ""
            text = f"In {name}{others}: {text}"
        shown.append(text)
    return shown
