"""From a catalogue to the images that methods read."""

from collections.abc import Sequence

import pandas as pd

from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.identity import patient_keys
from leukemia_tf.errors import UserError
from leukemia_tf.records.builders import build_records
from leukemia_tf.records.image_set import ImageSet
from leukemia_tf.runs.class_map import match_name


def image_set(
    catalogue: Catalogue, classes: Sequence[str] = (), by_patient: bool = False
) -> ImageSet:
    """Every row of the catalogue, on records that are built if they are not current."""
    table = catalogue.table
    return ImageSet(
        shards=tuple(build_records(catalogue)),
        keys=table["hash"].to_numpy(object),
        names=table["image"].to_numpy(object),
        targets=pd.Index(classes or catalogue.classes).get_indexer(table["label"]).astype("int64"),
        groups=table["group"].to_numpy(object),
        patients=patient_keys(table) if by_patient else None,
    )


def positive_class(asked: str, known: str, classes: Sequence[str]) -> str:
    """The disease class: the flag's, else the data set's own, and never the alphabet's."""
    if not asked:
        return known if known in classes else ""
    if not (name := match_name(asked, classes)):
        raise UserError(f"--positive_class={asked}: the classes are {', '.join(classes)}.")
    return name
