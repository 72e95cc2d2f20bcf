"""The commands that a report ends with, quoted for a POSIX shell."""

import shlex
from pathlib import Path

from leukemia_tf.runs.folder import Run
from leukemia_tf.storage import BUILTIN


def next_steps(run: Run, out: Path, subject: str = "") -> dict[str, str]:
    """Each purpose and its command, to be run beside `out`, the folder of the page.

    Words in capitals are for the reader to fill in. A page about several runs names the one that
    it means in `subject`.
    """
    if run.served:
        flags = (f"--server={run.info['run']}", "--images=NEW_IMAGES", "--out=NEW_FOLDER")
        return {"Classify more images": _command("predict", *flags)}
    folder = Path(run.path if run.kind == "train" else run.info["run"]).resolve()
    above = out.resolve().parent
    model = str(folder.relative_to(above)) if above in folder.parents else f"PATH_TO/{folder.name}"

    if run.info.get("run") == BUILTIN:
        model = BUILTIN

    def use(tool: str, *flags: str) -> str:
        return _command(tool, f"--run={model}", *flags, f"--out={folder.name}-{tool}")

    steps, it = {}, subject or "it"
    if run.kind == "train" and run.scored and not subject:
        steps["Compare it with another recipe trained on the same data and split"] = _command(
            "compare", model, "OTHER_RUN", f"--out={folder.name}-compare"
        )
    steps[f"Score {it} on another lab's labelled images"] = use("evaluate", "--images=OTHER_LAB")
    steps[f"Classify new images with {it}"] = use("predict", "--images=NEW_IMAGES")
    if run.recipe.exports:
        steps[f"Export {it} for TF Serving"] = use("export")
    return steps


def _command(*words: str) -> str:
    return shlex.join(["leukemia-tf", *words])
