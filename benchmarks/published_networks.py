"""From files to trained models: 3SNet and GRU-BiLSTM, against the Keras scripts a user would write.

    python benchmarks/published_networks.py 3snet FOLDER [--dataset=pbc] [--epochs=3]
    python benchmarks/published_networks.py gru_bilstm FOLDER [--dataset=cnmc] [--epochs=30]

Every contender is a fresh process with empty caches, on the same folds. 3SNet is one holdout at
256 px. GRU-BiLSTM is five folds and the final fit, with both heads, on a MobileNetV2 with random
weights. Ours also builds records, calibrates and stores each model; nobody writes a report.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import leukemia_tf
from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.spec import DataSpec, SplitSpec
from leukemia_tf.catalogue.splits import make_folds

CONTENDERS = {"ours": "ours", "plain": "features in every epoch", "cached": "features precomputed"}
SPLITS = {"3snet": "holdout", "gru_bilstm": "cv"}


def ours(options, out):
    flags = {"dataset": options.dataset, "epochs": options.epochs, "split": SPLITS[options.network]}
    recipes = ["3snet"]
    if options.network == "gru_bilstm":
        recipes = ["gru_bilstm_softmax", "gru_bilstm_svm"]
        flags |= {"backbone": "mobilenetv2", "weights": "none", "balance": "none"}
    for recipe in recipes:
        leukemia_tf.train(options.folder, out / recipe, recipe, light=True, **flags)


def fitted(model, part, fold, epochs):
    import keras

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss, jit_compile=False)
    train, validation = part(fold.train, shuffle=True), part(fold.validation)
    model.fit(train, validation_data=validation, epochs=epochs, verbose=0)
    return model


def parts(read, shape, targets, batch_size):
    """A function from rows to a prefetching dataset of (read(row), target)."""
    import tensorflow as tf

    def example(row):
        inputs = tf.numpy_function(lambda row: np.float32(read(row)), [row], tf.float32)
        return tf.ensure_shape(inputs, shape), tf.gather(targets, row)

    def part(rows, shuffle=False):
        dataset = tf.data.Dataset.from_tensor_slices(rows)
        dataset = dataset.shuffle(len(rows)) if shuffle else dataset
        return dataset.map(example, tf.data.AUTOTUNE).batch(batch_size).prefetch(2)

    return part


def plain_3snet(paths, targets, folds, epochs, cached):
    import keras
    from keras import layers
    from skimage.feature import hog, local_binary_pattern

    def read(row):
        grey = np.asarray(Image.open(paths[row]).convert("L").resize((256, 256)))
        lbp, lines = local_binary_pattern(grey, 8, 1), hog(grey, 9, (8, 8), visualize=True)[1]
        return np.dstack([grey, lbp, lines]).astype("float32")

    if cached:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            read = list(pool.map(read, range(len(paths)))).__getitem__
    inputs, branches = keras.Input((256, 256, 3)), []
    for x in keras.ops.split(inputs, 3, axis=-1):
        for filters in (16, 32, 64, 128, 256, 512):
            convolution = layers.Conv2D if filters == 16 else layers.SeparableConv2D
            x = convolution(filters, 3, padding="same", use_bias=False)(x)
            x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(layers.BatchNormalization()(x)))
        branches.append(layers.GlobalAveragePooling2D()(x))
    x = layers.BatchNormalization()(layers.Dense(1024)(layers.concatenate(branches)))
    model = keras.Model(inputs, layers.Dense(int(targets.max()) + 1)(layers.ReLU()(x)))
    part = parts(read, (256, 256, 3), targets, 32)
    fitted(model, part, folds[0], epochs).predict(part(folds[0].test), verbose=0)


def plain_gru_bilstm(paths, targets, folds, epochs, cached):
    """Even the plain script trains once for both heads, and decodes each image once."""
    import keras
    from keras import layers
    from sklearn.svm import SVC

    shape = (224, 224, 3)
    backbone = keras.applications.MobileNetV2(shape, include_top=False, weights=None, pooling="avg")
    backbone.trainable = False
    front = [layers.Rescaling(1 / 127.5, -1), backbone]
    inputs = np.stack([Image.open(path).convert("RGB").resize(shape[:2]) for path in paths])
    if cached:
        inputs, front = keras.Sequential(front).predict(inputs, verbose=0), []
    part = parts(inputs.__getitem__, inputs.shape[1:], targets, 15)
    for fold in folds:
        x = start = keras.Input(inputs.shape[1:])
        for layer in (
            *front,
            layers.Reshape((1, -1)),
            layers.GRU(500, return_sequences=True),
            layers.Bidirectional(layers.LSTM(500, return_sequences=True)),
            layers.Dropout(0.25),
            layers.Bidirectional(layers.LSTM(500)),
        ):
            x = layer(x)
        logits = layers.Dense(int(targets.max()) + 1)(layers.Dropout(0.25)(x))
        fitted(keras.Model(start, logits), part, fold, epochs)
        both = keras.Model(start, [logits, x])
        svm = SVC().fit(both.predict(part(fold.train), verbose=0)[1], targets[fold.train])
        if len(fold.test):
            svm.predict(both.predict(part(fold.test), verbose=0)[1])


def plain(options):
    catalogue = load_catalogue(DataSpec(options.folder, options.dataset))
    paths = [catalogue.root / name for name in catalogue.table.file]
    targets = np.array([catalogue.classes.index(label) for label in catalogue.table.label])
    folds = make_folds(catalogue, SplitSpec(SPLITS[options.network]))
    script = plain_3snet if options.network == "3snet" else plain_gru_bilstm
    script(paths, targets, folds, options.epochs, options.contender == "cached")


def seconds(contender):
    """Wall-clock and CPU time of a fresh process."""
    with tempfile.TemporaryDirectory() as scratch:
        wall, cpu = time.perf_counter(), sum(os.times()[2:4])
        command = [sys.executable, *sys.argv, f"--contender={contender}"]
        environment = os.environ | {"TFDS_DATA_DIR": scratch}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=SPLITS)
    parser.add_argument("folder")
    parser.add_argument("--dataset", default="folder")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--contender", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender == "ours":
        return ours(options, Path(os.environ["TFDS_DATA_DIR"], "runs"))
    if options.contender:
        return plain(options)
    times = {}
    for contender, title in CONTENDERS.items():
        repeats = zip(*(seconds(contender) for _ in range(options.repeats)), strict=True)
        wall, cpu = times[contender] = np.array([statistics.median(each) for each in repeats])
        ratios = times[contender] / times["ours"]
        print(f"{title:24} {wall:7.1f} s ({ratios[0]:.1f}x)  CPU {cpu:7.1f} s ({ratios[1]:.1f}x)")


if __name__ == "__main__":
    main()
