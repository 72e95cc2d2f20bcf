"""Matches another data set's labels to a model's classes."""

from collections.abc import Iterable, Sequence

from leukemia_tf.errors import UserError


def map_classes(
    labels: Sequence[str], classes: Sequence[str], pairs: Sequence[str]
) -> dict[str, str]:
    """Each label's class, or "" for a label that is dropped.

    `pairs` are `LABEL=CLASS` or `LABEL:CLASS`, with nothing after the sign to drop the label.
    Other labels must be one of the classes, in any letter case.
    """
    asked = {}
    for pair in pairs:
        label, sign, target = pair.rpartition("=" if "=" in pair else ":")
        if not sign:
            raise UserError(f"--class_map: {pair!r} is not of the form LABEL=CLASS.")
        if target.strip() and not match_name(target, classes):
            raise UserError(f"--class_map={pair}: the model's classes are {', '.join(classes)}.")
        if not match_name(label, labels):
            print(f"--class_map={pair} is unused: the labels are {', '.join(labels)}.")
        asked[match_name(label, labels)] = match_name(target, classes)
    mapping = {label: asked.get(label, match_name(label, classes)) for label in labels}
    if unknown := [label for label in labels if not mapping[label] and label not in asked]:
        raise UserError(
            f"The model has no class {', '.join(unknown)}; it has {', '.join(classes)}. Give "
            f"--class_map={','.join(f'{label}=CLASS' for label in unknown)}, with nothing after "
            "= for a label to leave out."
        )
    return mapping


def match_name(name: str, names: Sequence[str]) -> str:
    """The one of `names` that is `name` but for letter case, or ""."""
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else ""


def named(classes: Sequence[str], names: Iterable[str]) -> list[str]:
    """Those of `classes` that `names` lists, in any letter case."""
    matched = {match_name(name, classes) for name in names}
    return [name for name in classes if name in matched]
