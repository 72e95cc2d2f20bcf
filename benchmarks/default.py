"""The default recipe against a short PyTorch script and other recipes, on the same folds.

    python benchmarks/default.py PYTHON [--recipes=fast,robust] [--repeats=3] TRAIN_FLAGS...

PYTHON has torch, transformers and scikit-learn. Its script embeds the central 224 px with a frozen
DINOv2-small in bfloat16, and fits a logistic regression. Each contender is a fresh process with
empty caches. Ours is the whole tool: audit, records, final fit, report and SavedModel.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

TRAIN = Path(__file__).parents[1] / "tools/train.py"


def embedded(paths):
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").to(torch.bfloat16).eval()

    def read(path):
        image = Image.open(path).convert("RGB")
        left, top = ((side - 224) // 2 for side in image.size)
        pixels = np.asarray(image.crop((left, top, left + 224, top + 224)), "float32") / 255
        return (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]

    def embed(batch):
        pixels = torch.from_numpy(np.stack(list(map(read, batch)))).permute(0, 3, 1, 2)
        tokens = model(pixels.bfloat16()).last_hidden_state.float()
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    with torch.inference_mode():
        return torch.cat([embed(paths[at : at + 16]) for at in range(0, len(paths), 16)]).numpy()


def script(run):
    from sklearn import linear_model, metrics, pipeline, preprocessing

    info = json.loads((run / "run.json").read_text())
    with (run / "splits.csv").open() as file:
        rows = list(csv.DictReader(file))
    names, labels, folds, units = (
        np.array([row[key] for row in rows]) for key in ("image", "label", "outer", info["unit"])
    )
    features = embedded([Path(info["flags"]["images"], name) for name in names])
    classes = np.unique(labels)
    chances = np.zeros((len(rows), len(classes)))
    for fold in set(folds) - {""}:
        model = pipeline.make_pipeline(
            preprocessing.StandardScaler(),
            linear_model.LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000),
        ).fit(features[folds != fold], labels[folds != fold])
        chances[folds == fold] = model.predict_proba(features[folds == fold])
    own = [units == unit for unit in np.unique(units[folds != ""])]
    chances = np.array([chances[each].mean(0) for each in own])
    truth = np.array([labels[each][0] for each in own])
    area = np.mean(
        [metrics.roc_auc_score(truth == c, chances[:, k]) for k, c in enumerate(classes)]
    )
    print(metrics.balanced_accuracy_score(truth, classes[chances.argmax(1)]), area)


def timed(command, caches):
    started, environment = time.perf_counter(), os.environ | {"TFDS_DATA_DIR": str(caches)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def ours(flags, out, caches):
    seconds, _ = timed([sys.executable, TRAIN, *flags, f"--out={out}"], caches)
    scores = json.loads((out / "metrics.json").read_text())
    scores = scores["patients"] if scores["unit"] == "patient" else scores
    return seconds, scores["balanced_accuracy"]["value"], scores["roc_auc"]["value"]


def one_round(options, flags):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        found = {"auto": ours(flags, scratch / "auto", scratch)}
        if options.again:
            found["other folds"] = ours([*flags, "--split_seed=1"], scratch / "again", scratch)
        seconds, printed = timed([options.python, __file__, scratch / "auto", "--script"], scratch)
        found["script"] = seconds, *map(float, printed.split()[-2:])
        for name in filter(None, options.recipes.split(",")):
            found[name] = ours([*flags, f"--recipe={name}"], scratch / name, scratch / f"{name}_")
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("python")
    parser.add_argument("--recipes", default="")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--again", action="store_true", help="Also time other folds, cached.")
    parser.add_argument("--script", action="store_true", help=argparse.SUPPRESS)
    options, flags = parser.parse_known_args()
    if options.script:
        return script(Path(options.python))
    rounds = [one_round(options, flags) for _ in range(options.repeats)]
    for name in rounds[0]:
        seconds, balanced, area = np.median([each[name] for each in rounds], axis=0)
        ratio = statistics.median(each[name][0] / each["auto"][0] for each in rounds)
        print(f"{name:12} {seconds:5.0f} s ({ratio:.2f}x)  {balanced:.1%}, AUC {area:.3f}")


if __name__ == "__main__":
    main()
