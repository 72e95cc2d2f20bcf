"""The figures. Each function returns a Figure for `Exhibits.chart` to style and save."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from leukemia_tf.evaluation.resampling import Estimate

WIDTH = 8.6
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_GUIDE: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 0.8, "linestyle": ":"}
_MOST_POINTS = 600
_MOST_LEGEND_ENTRIES = 16


def confusion(metrics: Mapping[str, Any]) -> Figure:
    counts = np.array(metrics["confusion"])
    truths = answers = [_short(name) for name in metrics["classes"]]
    if any(metrics["unanswered"]):
        counts, answers = np.column_stack([counts, metrics["unanswered"]]), [*truths, "no answer"]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(1.7 + 0.42 * len(answers), WIDTH - 0.5)
    figure = Figure((side + 0.5, side), layout="constrained")
    axes = figure.subplots()
    axes.pcolormesh(shares, cmap="Purples", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        count = f"{counts[row, column]:,}"
        axes.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=colour, size=8)
    axes.set_xticks(
        np.arange(len(answers)) + 0.5, answers, rotation=40, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(np.arange(len(truths)) + 0.5, truths)
    axes.set(xlabel="Predicted", ylabel="Label", aspect="equal", ylim=(len(truths), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def ranking(predictions: pd.DataFrame, classes: Sequence[str]) -> Figure:
    figure, (roc, precise) = _panels(2, 3.4)
    lines = []
    for index, name in enumerate(classes):
        truth, scores = predictions["label"] == name, predictions[f"p_{name}"]
        alarms, found, _ = roc_curve(truth, scores)
        precision, recall, _ = precision_recall_curve(truth, scores, drop_intermediate=True)
        lines += roc.plot(*_thinned(alarms, found), **_line(index))
        precise.plot(*_thinned(recall, precision), drawstyle="steps-post", **_line(index))
    roc.plot([0, 1], [0, 1], **_GUIDE)
    roc.set(xlabel="1 - specificity", ylabel="Recall", title="ROC")
    precise.set(xlabel="Recall", ylabel="Precision", title="Precision and recall", ylim=(0, 1.03))
    _legend(figure, lines, classes)
    return figure


def overlaid_roc(runs: Mapping[str, pd.DataFrame], positive: str) -> Figure:
    figure, (axes,) = _panels(1, 3.8, width=5.6)
    lines = []
    for index, rows in enumerate(runs.values()):
        alarms, found, _ = roc_curve(rows["label"] == positive, rows[f"p_{positive}"])
        lines += axes.plot(*_thinned(alarms, found), **_line(index))
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    _legend(figure, lines, list(runs))
    return figure


def calibration(metrics: Mapping[str, Any]) -> Figure:
    figure, (reliable, covered) = _panels(2, 3.2)
    bins = pd.DataFrame(metrics["reliability"], columns=["images", "confidence", "accuracy"])
    reliable.plot([0, 1], [0, 1], **_GUIDE)
    sizes = 8 + 220 * bins["images"] / metrics["images"]
    reliable.scatter(bins["confidence"], bins["accuracy"], sizes.astype(float), _COLOURS[0])
    reliable.set(xlabel="Confidence", ylabel="Accuracy", title="Reliability")

    points = metrics["accuracy_by_coverage"]
    coverage = [point["coverage"] for point in points]
    accuracy = pd.DataFrame([point["accuracy"] for point in points])
    covered.fill_between(coverage, accuracy["low"], accuracy["high"], color=_COLOURS[0], alpha=0.15)
    covered.plot(coverage, accuracy["value"], marker=".", markersize=4, **_line(0))
    review = metrics["review"]
    if review["accuracy_unflagged"]["value"] is not None:
        flag = review["coverage"]["value"], review["accuracy_unflagged"]["value"]
        covered.plot(*flag, marker="D", **_line(1))
    covered.set(xlabel="Coverage", ylabel="Accuracy", title="Accuracy against coverage")
    covered.set_xlim(0, 1.03)
    for axes in (reliable, covered):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def learning(histories: Mapping[str, pd.DataFrame]) -> Figure:
    figure, panels = _panels(2, 3.0)
    for axes, metric in zip(panels, ("loss", "accuracy"), strict=True):
        lines = []
        for index, history in enumerate(histories.values()):
            style = {"color": _line(index)["color"], "marker": ".", "markersize": 3}
            axes.plot(history["epoch"], history[metric], linestyle=":", alpha=0.7, **style)
            lines += axes.plot(history["epoch"], history[f"val_{metric}"], **style)
        axes.set(xlabel="Epoch", title=metric.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(figure, lines, [f"fold {name}" for name in histories])
    return figure


def bars(values: Mapping[str, float], label: str) -> Figure:
    """The twenty largest values, largest first."""
    names = sorted(values, key=lambda name: -values[name])[:20]
    figure, (axes,) = _panels(1, 0.7 + 0.2 * len(names), width=6)
    axes.barh(range(len(names)), [values[name] for name in names], color=_COLOURS[0])
    axes.set_yticks(range(len(names)), [_short(name, 40) for name in names])
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    return figure


def intervals(estimates: Mapping[str, Estimate], label: str) -> Figure:
    """A forest plot of differences, in percentage points."""
    figure, (axes,) = _panels(1, 0.8 + 0.25 * len(estimates), width=7)
    table = 100 * pd.DataFrame(list(estimates.values()), dtype=float)
    axes.axvline(0, **_GUIDE)
    axes.hlines(table.index, table["low"], table["high"], color=_COLOURS[0])
    axes.plot(table["value"], table.index, "o", color=_COLOURS[0], markersize=4)
    axes.set_yticks(table.index, [_short(name, 60) for name in estimates])
    axes.set(xlabel=label, ylim=(len(table) - 0.4, -0.6))
    return figure


def trends(panels: Mapping[str, Mapping[str, pd.DataFrame]], label: str) -> Figure:
    """A panel a metric and a line a series, from tables of `mean`, `min` and `max` by x."""
    rows, columns = -(-len(panels) // 3), min(len(panels), 3)
    figure = Figure((WIDTH if columns > 1 else 5, 2.5 * rows), layout="constrained")
    for place, (title, series) in enumerate(panels.items()):
        axes, lines = figure.add_subplot(rows, columns, place + 1), []
        for index, table in enumerate(series.values()):
            style = _line(index)
            axes.fill_between(table.index, table["min"], table["max"], alpha=0.08, lw=0, **style)
            lines += axes.plot(table.index, table["mean"], marker=".", **style)
        axes.set(title=title, xlabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(figure, lines, list(series))
    return figure


def _panels(count: int, height: float, width: float = WIDTH) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _line(index: int) -> dict[str, Any]:
    turn, colour = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": ("-", "--", "-.")[turn % 3]}


def _legend(figure: Figure, lines: Sequence[Any], names: Sequence[str]) -> None:
    if 1 < len(names) <= _MOST_LEGEND_ENTRIES:
        figure.legend(lines, [_short(name) for name in names], loc="outside right center")


def _short(name: str, most: int = 24) -> str:
    """An axis has no room for a long name, and SVG none for a control character."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points evenly spaced along the curve, so a large run's figure stays small."""
    length = np.concatenate([[0], np.hypot(np.diff(x), np.diff(y)).cumsum()])
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], _MOST_POINTS)))
    return x[kept], y[kept]
