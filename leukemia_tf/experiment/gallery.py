"""The pictures of a report, made while the images and the model are at hand."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from leukemia_tf.experiment.model import Model
from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.feed import image_feed
from leukemia_tf.records.image_set import ImageSet
from leukemia_tf.runs.predictions import verdict
from leukemia_tf.runs.settings import Augmented, Recipe

Pictures = list[tuple[str, np.ndarray, str]]
_ERRORS_SHOWN = 8


def worst_errors(
    predictions: pd.DataFrame, images: ImageSet, model_of: Callable[[str], Model]
) -> Pictures:
    """The most confident mistakes, each explained by the model of the fold that made it."""
    wrong = predictions[predictions["predicted"] != predictions["label"]].drop_duplicates("image")
    worst = wrong.nlargest(_ERRORS_SHOWN, "confidence")
    pictures: dict[int, np.ndarray] = {}
    for fold, rows in worst.groupby("fold"):
        chosen = images.take(pd.Index(images.names).get_indexer(rows["image"]))
        pictures |= dict(zip(rows.index, model_of(fold).pictures(chosen), strict=True))
    return [
        ("errors", pictures[index], f"{row['image']}: {row['label']}, {verdict(row)}")
        for index, row in worst.iterrows()
    ]


def augmentation(recipe: Recipe, images: ImageSet) -> Pictures:
    """A sheet with a row an image: its frame, then seven draws of the training's augmentation."""
    if not isinstance(recipe, Augmented):
        return []
    # Mixup blends whole batches, after these.
    names = [name for name in recipe.augment if name not in ("none", "mixup")]
    if not names:
        return []
    rows = np.unique(images.targets, return_index=True)[1][:4]
    feed = image_feed(images, Framing(recipe.image_size, recipe.framing), names)
    plain = next(iter(feed.batches(rows, len(rows), None)))
    drawn = list(feed.batches(np.tile(rows, 7), len(rows), recipe.seed))
    sheet = np.hstack([np.vstack(column) for column in [plain, *drawn]]).astype(np.uint8)
    caption = f"Left: what the network sees. Right: draws of {', '.join(names)}."
    return [("augmentation", sheet, caption)]
