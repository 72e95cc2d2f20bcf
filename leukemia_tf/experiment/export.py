"""Exports a run as the next version of a TF Serving model folder, and proves that it matches."""

from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from leukemia_tf.catalogue.images import decode_image
from leukemia_tf.catalogue.synthetic import CLASSES, draw_smear
from leukemia_tf.errors import UserError
from leukemia_tf.experiment.model import Model
from leukemia_tf.experiment.portable import write_portable
from leukemia_tf.reports.model_card import write_model_card
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import EXPORTED, Run
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.tables import write_json
from leukemia_tf.serving import bundle
from leukemia_tf.serving.saved_model import write_saved_model

TOLERANCE = 1e-3


def export(run: Run, model: Model, out: Path) -> Path:
    """Returns the new version's folder, which appears only once it has been verified."""
    served = model.method.serving_model()
    if served is None:
        raise UserError(
            f"{run.path} has no SavedModel: {model.method.recipe.method} segments cells in "
            "Python. `leukemia-tf predict` serves it."
        )
    probes = _probes()
    with output.claim(out, "export"):
        versions = [int(path.name) for path in out.iterdir() if path.name.isdecimal()]
        target = out / str(max(versions, default=0) + 1)
        with writing(target) as draft:
            write_saved_model(served, model.decision, draft, model.pooling)
            verify(draft, model, probes)
            bundle.write_warmup(draft, [probes[:1], probes])
            about = {
                key: run.info[key] for key in ("positive_class", "protocol", "level", "synthetic")
            }
            write_json({"classes": run.classes, **about}, draft / "assets.extra" / "classes.json")
            write_portable(run, draft / EXPORTED)
            write_model_card(
                run, draft / "model_card.html", bundle.curl_examples(bool(model.pooling))
            )
        bundle.write_server_files(out)
    return target


def verify(folder: Path, model: Model, images: list[bytes]) -> None:
    """Raises unless the SavedModel in `folder` answers as `model` does."""
    with tf.device("/CPU:0"):  # Where most servers will run it.
        served = tf.saved_model.load(str(folder))
        found = served.signatures["serving_default"](image_bytes=tf.constant(images))
    expected = model.answer_pixels(decode_image(data, "probe") for data in images)[0]
    probabilities = expected[[f"p_{name}" for name in model.classes]].to_numpy()
    gap = np.abs(found["probabilities"].numpy() - probabilities).max()
    labels = [label.decode() for label in found["label"].numpy()]
    same = labels == list(expected["predicted"]) and np.array_equal(
        found["review"], expected["review"]
    )
    if not (gap <= TOLERANCE and same):
        raise UserError(
            "The exported model does not answer as the run does, so nothing was exported: "
            f"probabilities differ by up to {gap:.2g}, and labels and review flags "
            f"{'agree' if same else 'differ'}."
        )


def _probes() -> list[bytes]:
    """Drawn cells of mixed sizes and encodings, so that no patient's image travels with a model."""
    random = np.random.default_rng(0)
    probes = []
    for index, suffix in enumerate((".jpg", ".png", ".bmp") * 2):
        smear = draw_smear(CLASSES[index % len(CLASSES)], random, size=120 + 40 * index)
        probes.append(cv2.imencode(suffix, smear[index:, :, ::-1])[1].tobytes())
    return probes
