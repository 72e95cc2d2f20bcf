"""From files to a scored model: configs/fast.cfg against plain PyTorch scripts, or else Keras.

    python benchmarks/fine_tuning.py PBC_FOLDER [--torch=PYTHON] [--repeats=3]

The scripts fine-tune ResNet-18 at 112 px for 8 epochs on the same holdout, in bfloat16, on images
decoded once; "torch_same" has `fast`'s own network and schedule instead.
Each contender is a fresh process with empty caches. PYTHON is an interpreter that has
torch, torchvision, safetensors and Pillow. Ours is the whole tool: audit, records, calibration,
report and SavedModel.
"""

import argparse
import functools
import json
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

MODEL, SIZE, EPOCHS, BATCH = "timm/resnet18.a1_in1k", 112, 8, 32
MEAN, SD = np.float32([124, 116, 104]), np.float32([58, 57, 57])


def load(part, size=SIZE):
    def read(path):
        return np.asarray(Image.open(path).convert("RGB").resize((size, size)))

    with ThreadPoolExecutor() as pool:
        return (np.stack(list(pool.map(read, part["files"]))) - MEAN) / SD, np.array(
            part["targets"]
        )


def plain_keras(job):
    import keras
    import keras_hub
    import tensorflow as tf

    (x, y), (test_x, test_y) = load(job["train"]), load(job["test"])
    keras.config.set_dtype_policy("mixed_bfloat16")
    backbone = keras_hub.models.Backbone.from_preset(f"hf://{MODEL}")
    head = keras.layers.Dense(int(y.max()) + 1, dtype="float32")
    model = keras.Sequential([backbone, keras.layers.GlobalAveragePooling2D(), head])
    rate = keras.optimizers.schedules.CosineDecay(1e-3, EPOCHS * len(x) // BATCH)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, jit_compile=False)

    def flip(images, labels):
        return tf.image.random_flip_up_down(tf.image.random_flip_left_right(images)), labels

    data = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(BATCH)
    model.fit(data.map(flip).prefetch(2), epochs=EPOCHS, verbose=0)
    return np.mean(model.predict(test_x, verbose=0).argmax(1) == test_y)


def plain_torch(job, size=SIZE, epochs=EPOCHS, stages=4):
    import torch
    import torchvision
    from safetensors.torch import load_file

    (x, y), (test_x, test_y) = (
        map(torch.from_numpy, load(job[part], size)) for part in ("train", "test")
    )
    x, test_x = x.permute(0, 3, 1, 2), test_x.permute(0, 3, 1, 2)
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(job["weights"]))
    if stages == 3:
        model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(32 * 2**stages, int(y.max()) + 1)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3 if stages == 3 else 1e-3)
    rate = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * -(-len(x) // BATCH))
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            images = x[rows].flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
            with torch.autocast("cpu", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(images), y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            rate.step()
    with torch.no_grad():
        logits = torch.cat([model.eval()(images) for images in test_x.split(BATCH)])
    return (logits.argmax(1) == test_y).float().mean().item()


def describe_job(folder):
    """The holdout of our own tool. The scripts also get our validation part to train on."""
    from huggingface_hub import hf_hub_download

    from leukemia_tf.catalogue.catalogue import load_catalogue
    from leukemia_tf.catalogue.spec import DataSpec, SplitSpec
    from leukemia_tf.catalogue.splits import make_folds

    catalogue = load_catalogue(DataSpec(folder, "pbc"))
    [fold] = make_folds(catalogue, SplitSpec("holdout"))

    def part(rows):
        table = catalogue.table.iloc[rows]
        return {
            "files": [str(catalogue.root / name) for name in table.file],
            "targets": [catalogue.classes.index(label) for label in table.label],
        }

    return {
        "train": part(np.union1d(fold.train, fold.validation)),
        "test": part(fold.test),
        "weights": hf_hub_download(MODEL, "model.safetensors"),
    }


def timed(contender, options, job):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        command = [options.torch if "torch" in contender else sys.executable]
        if contender == "ours":
            command += [
                Path(__file__).parents[1] / "tools/train.py",
                "--recipe=fast",
                "--dataset=pbc",
            ]
            command += [f"--images={options.folder}", "--split=holdout", f"--out={out}"]
        else:
            command += [__file__, options.folder, f"--contender={contender}"]
        started = time.perf_counter()
        environment = os.environ | {"TFDS_DATA_DIR": scratch}
        done = subprocess.run(command, input=job, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(done.stderr)
        if contender == "ours":
            return seconds, json.loads((out / "metrics.json").read_text())["accuracy"]["value"]
        return seconds, float(done.stdout.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--torch")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        same = functools.partial(plain_torch, size=96, epochs=5, stages=3)
        scripts = {"keras": plain_keras, "torch": plain_torch, "torch_same": same}
        print(scripts[options.contender](json.load(sys.stdin)))
        return
    job, times = json.dumps(describe_job(options.folder)), {}
    for contender in ["ours", "torch", "torch_same"] if options.torch else ["ours", "keras"]:
        runs = [timed(contender, options, job) for _ in range(options.repeats)]
        times[contender], accuracy = map(statistics.median, zip(*runs, strict=True))
        ratio = times[contender] / times["ours"]
        print(
            f"{contender:10} {times[contender]:6.0f} s ({ratio:.2f}x)  {accuracy:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
