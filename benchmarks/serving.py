"""The SavedModel and the Python API against `model.predict` on the same network.

    python benchmarks/serving.py RUN FOLDER_OF_JPEGS

The baseline reads and resizes with Pillow on every core, and has no calibration or review to do.
It averages all the views of every image. RUN may be `builtin`, which has no SavedModel.
"""

import dataclasses
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import leukemia_tf
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.methods.registry import new_method
from leukemia_tf.methods.views import with_views

BATCH = 32


def seconds(work, repeats=3):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    work()
    return statistics.median(once() for _ in range(repeats))


def main(run, folder):
    model, files = leukemia_tf.load(run), find_images(Path(folder))
    files = random.Random(0).sample(files, min(len(files), 512))
    method = model.method
    every_view = with_views(method.network, method.recipe.views)

    def keras_predict(files):
        def read(path):
            return np.float32(Image.open(path).convert("RGB").resize((method.framing.size,) * 2))

        with ThreadPoolExecutor() as pool:
            every_view.predict(np.stack(list(pool.map(read, files))), BATCH, verbose=0)

    def saved_model(files):
        for start in range(0, len(files), BATCH):
            batch = tf.constant([path.read_bytes() for path in files[start : start + BATCH]])
            loaded.signatures["serving_default"](batch)["label"].numpy()

    contenders = {"model.predict": keras_predict, "Python API": model.predict}
    if Path(run, "saved_model").exists():
        loaded, contenders["SavedModel"] = tf.saved_model.load(f"{run}/saved_model/1"), saved_model
    rates = {}
    for name, predict in contenders.items():
        rates[name] = len(files) / seconds(lambda predict=predict: predict(files))
        latency = seconds(lambda predict=predict: predict(files[:1]), 15)
        ratio = rates[name] / rates["model.predict"]
        print(f"{name:14} {rates[name]:6.0f}/s ({ratio:.2f}x)  one image {latency * 1e3:.0f} ms")
    thorough = new_method(dataclasses.replace(method.recipe, views_below=1.0), model.classes)
    thorough.network = method.network
    ours, full = model.predict(files), dataclasses.replace(model, method=thorough).predict(files)
    changed = (ours["predicted"] != full["predicted"])[ours["review"] == 0]
    print(f"Sparing views changes {changed.sum()} of {len(changed)} unflagged labels")


if __name__ == "__main__":
    main(*sys.argv[1:])
