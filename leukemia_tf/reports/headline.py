"""What a reader gets first: the verdict and a few figures, each with its unit."""

from leukemia_tf.evaluation.units import Units
from leukemia_tf.reports.exhibits import NAMES, Cell
from leukemia_tf.runs.folder import Run


def verdict(units: Units) -> str:
    metrics, noun = units.metrics, units.noun
    right = round(metrics["accuracy"]["value"] * metrics["images"])
    where = "outside" if units.run.kind == "evaluate" else "held-out"
    balanced = _stated(metrics, "balanced_accuracy").replace("(", "(95% interval ")
    text = (
        f"{right:,} of {metrics['images']:,} {where} {noun}s are right. Balanced accuracy by "
        f"{noun} is {balanced}."
    )
    if positive := metrics["positive_class"]:
        text += (
            f" With “{positive}” as positive, sensitivity is {_stated(metrics, 'sensitivity')} and "
            f"specificity is {_stated(metrics, 'specificity')}."
        )
    recalls = {n: c["recall"]["value"] for n, c in metrics["by_class"].items() if c["images"]}
    weakest = min(recalls, key=lambda name: recalls[name])
    if (len(recalls) > 2 or not positive) and recalls[weakest] < 1:
        recall = _stated(metrics["by_class"][weakest], "recall")
        text += f" The weakest class is {weakest}, with a recall of {recall}."
    return text


def key_figures(units: Units) -> dict[str, Cell]:
    metrics, noun = units.metrics, units.noun
    rates = (
        ("sensitivity", "specificity") if metrics["positive_class"] else ("accuracy", "macro_f1")
    )
    figures = {
        f"{NAMES[name]}, by {noun}": Cell(metrics[name], name)
        for name in ("balanced_accuracy", *rates, "roc_auc")
    }
    figures[f"{noun.capitalize()}s not flagged"] = Cell(metrics["review"]["coverage"])
    figures["Right among those"] = Cell(metrics["review"]["accuracy_unflagged"])
    return {name: cell for name, cell in figures.items() if cell.value is not None}


def own_score(run: Run) -> str:
    """What is known of a model's accuracy, for the pages of those who use it."""
    if "measured" in run.info:
        return run.info["measured"]
    if not (run.path / "metrics.json").exists():
        return "This model has never been scored."
    return f"When this model's recipe was scored on its own data: {verdict(Units(run))}"


def _stated(summary: dict, name: str) -> str:
    cell = Cell(summary[name], name)
    return f"{cell.text} {cell.spread}".strip()
