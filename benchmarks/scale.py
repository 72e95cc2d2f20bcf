"""Time and peak memory of the tools as a data set grows, on small synthetic images.

    python benchmarks/scale.py [COUNT...]
    python benchmarks/scale.py folds

`folds` gives the peak memory of a ResNet-18 with two folds, and with eight.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from leukemia_tf.catalogue.synthetic import CLASSES, PATIENT_PATTERN, write_smears

TOOLS = Path(__file__).parents[1] / "tools"
CELLS = 60
# The default recipe on tiny frames: its embeddings are as large as ever, and quick to make.
TINY = "--image_size=28 --split=holdout --fine_tune=never"


def measure(tool, flags, scratch):
    started = time.perf_counter()
    with (scratch / "log").open("w") as log:
        command = [sys.executable, TOOLS / f"{tool}.py", f"--out={scratch / tool}", *flags]
        environment = os.environ | {"TFDS_DATA_DIR": str(scratch / "records")}
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((scratch / "log").read_text()[-3000:])
    return f"{tool} {time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 2**20:.1f} GB"


def data_flags(scratch, patients, cells):
    images = write_smears(scratch / "images", patients, cells)
    return [f"--images={images}", f"--patient_pattern={PATIENT_PATTERN}"]


def by_images(count, scratch):
    patients = -(-count // (CELLS * len(CLASSES)))
    data, title = (
        data_flags(scratch, patients, CELLS),
        f"{patients * CELLS * len(CLASSES):,} images:",
    )
    steps = {"audit": [], "train": TINY.split(), "predict": [f"--run={scratch / 'train'}"]}
    for tool, flags in steps.items():
        print(title, measure(tool, data + flags, scratch), flush=True)


def by_folds(count, scratch):
    flags = [*data_flags(scratch, 16, 2), "--recipe=fast", "--epochs=1", f"--folds={count}"]
    print(f"{count} folds:", measure("train", flags, scratch), flush=True)


def main(arguments):
    if arguments == ["folds"]:
        run, counts = by_folds, [2, 8]
    else:
        run, counts = by_images, list(map(int, arguments)) or [17_000, 170_000]
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            run(count, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
