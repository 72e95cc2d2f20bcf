"""The SavedModel and the Python API against `model.predict` on the same network.

    python benchmarks/serving.py RUN FOLDER_OF_JPEGS

The baseline reads and resizes with Pillow on every core, and has no calibration or review to do.
The last row loads the same SavedModel with TensorFlow's bfloat16 rewrite, for CPUs that have it.
"""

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

BATCH = 32
BFLOAT16 = "auto_mixed_precision_onednn_bfloat16"


def seconds(work, repeats=3):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    work()
    return statistics.median(once() for _ in range(repeats))


def main(run, folder):
    model, files = leukemia_tf.load(run), find_images(Path(folder))[:512]
    served = model.method.serving_model()

    def keras_predict(files):
        def read(path):
            return np.float32(Image.open(path).convert("RGB").resize((served.framing.size,) * 2))

        with ThreadPoolExecutor() as pool:
            served.network.predict(np.stack(list(pool.map(read, files))), BATCH, verbose=0)

    def saved_model(bfloat16):
        loaded = tf.saved_model.load(f"{run}/saved_model/1")

        def predict(files):
            tf.config.optimizer.set_experimental_options({BFLOAT16: bfloat16})
            labels = []
            for start in range(0, len(files), BATCH):
                batch = tf.constant([path.read_bytes() for path in files[start : start + BATCH]])
                labels += list(loaded.signatures["serving_default"](batch)["label"].numpy())
            return np.array(labels)

        return predict

    contenders = {
        "model.predict": keras_predict,
        "Python API": model.predict,
        "SavedModel": saved_model(False),
        "in bfloat16": saved_model(True),
    }
    rates = {}
    for name, predict in contenders.items():
        rates[name] = len(files) / seconds(lambda predict=predict: predict(files))
        latency = seconds(lambda predict=predict: predict(files[:1]), 15)
        ratio = rates[name] / rates["model.predict"]
        print(f"{name:14} {rates[name]:6.0f}/s ({ratio:.2f}x)  one image {latency * 1e3:.0f} ms")
    changed = contenders["SavedModel"](files) != contenders["in bfloat16"](files)
    print(f"bfloat16 changes {changed.sum()} of {len(files)} labels")


if __name__ == "__main__":
    main(*sys.argv[1:])
