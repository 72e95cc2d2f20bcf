"""A study's --grid lines, expanded into the flags of each run."""

import dataclasses
import itertools
import math
import re
import shlex
from collections.abc import Mapping, Sequence

from leukemia_tf.errors import UserError
from leukemia_tf.flags import shown_path

MOST_RUNS = 10_000
SEEDS = ("seed", "split_seed")
_RANGE = re.compile(r"([0-9]{1,9})\.\.([0-9]{1,9})")


@dataclasses.dataclass(frozen=True)
class GridRow:
    """A row of the table `title`: its flags, and the seeds of each of its repeats."""

    title: str
    settings: dict[str, str]
    repeats: list[dict[str, str]]


def expand(grid: Sequence[str], overrides: Mapping[str, object]) -> tuple[list[GridRow], list[str]]:
    """The product of each line's values, and a note on each flag that an override narrowed."""
    lines = [_parse(line) for line in grid]
    if not lines:
        raise UserError('--grid is missing. For example: --grid="recipe=glcm|morphology_forest".')
    narrowed = [name for name in overrides if any(name in line for line in lines)]
    fixed = {name: [_text(overrides[name])] for name in narrowed}
    lines = [{name: fixed.get(name, values) for name, values in line.items()} for line in lines]
    if (count := sum(math.prod(map(len, line.values())) for line in lines)) > MOST_RUNS:
        raise UserError(f"--grid makes {count:,} runs, and the limit is {MOST_RUNS:,}.")
    rows: dict[tuple[str, frozenset], GridRow] = {}
    for line in lines:
        title = "|".join(map(str, line.pop("title", ["Results"])))
        for values in itertools.product(*line.values()):
            settings = dict(zip(line, map(str, values), strict=True))
            seeds = {name: settings.pop(name) for name in SEEDS if name in settings}
            key = (title, frozenset(settings.items()))
            row = rows.setdefault(key, GridRow(title, settings, []))
            if seeds not in row.repeats:
                row.repeats.append(seeds)
    notes = [
        f"--{name}={shown_path(fixed[name][0])} replaces the grid's values of {name}."
        for name in fixed
    ]
    return list(rows.values()), notes


def _parse(line: str) -> dict[str, Sequence[object]]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise UserError(f"--grid={line}: {error}.") from error
    flags: dict[str, Sequence[object]] = {}
    for word in words:
        name, equals, values = word.partition("=")
        name = name.removeprefix("--")
        if not (equals and name.isidentifier()) or name in flags:
            raise UserError(
                f"--grid={line}: cannot read {word}. Give each flag once, as NAME=VALUE, "
                "NAME=ONE|OTHER or NAME=FIRST..LAST."
            )
        span = _RANGE.fullmatch(values)
        flags[name] = range(int(span[1]), int(span[2]) + 1) if span else values.split("|")
        if not flags[name]:
            raise UserError(f"--grid={line}: the range {values} is empty.")
    if not flags.keys() - {"title"}:
        raise UserError(f"--grid={line}: the line sets no flag.")
    return flags


def _text(value: object) -> str:
    return ",".join(value) if isinstance(value, list | tuple) else str(value)
