"""`weights`: fetches pretrained backbones into one folder. And the check that they all load."""

import importlib.util
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from leukemia_tf.errors import UserError
from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods.embedder import Embedder
from leukemia_tf.methods.weights import save_weights
from leukemia_tf.models import torchvision_nets
from leukemia_tf.models.backbones import BACKBONES, known_name
from leukemia_tf.models.weight_files import PRESET, file_stem, find_weights, weights_for
from leukemia_tf.runs import output
from leukemia_tf.runs.ownership import writing
from leukemia_tf.storage import BUILTIN

# In a process of its own: PyTorch and TensorFlow do not share one well.
_CONVERT = """
import sys, safetensors.torch, torchvision
model = torchvision.models.get_model(sys.argv[1], weights="DEFAULT")
safetensors.torch.save_model(model, sys.argv[2])
"""


def check_weights(backbones: Iterable[tuple[str, int, str]]) -> None:
    """Builds each (backbone, image size, weights) once, and names all that fail together."""
    faults = []
    for backbone in dict.fromkeys(backbones):
        try:
            if backbone[0] != BUILTIN:
                Embedder(backbone[0], Framing(backbone[1]), Path()).build(
                    weights_for(backbone[0], backbone[2])
                )
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError(
            "\n".join(["No run was started, since some backbones do not load.", *faults])
        )


def fetch_weights(backbones: Iterable[str], out: Path) -> None:
    """Adds those that `out` lacks. It gets all that it can before it names the rest."""
    faults = []
    with output.claim(out, "weights"):
        for backbone in dict.fromkeys(backbones):
            try:
                path = find_weights(backbone, out) or _fetch(backbone, out)
                print(f"{backbone}: {path}", flush=True)
            except UserError as error:
                faults.append(f"  {backbone}: {str(error).splitlines()[0]}")
    if faults:
        raise UserError("\n".join([f"{out} still lacks these:", *faults]))


def _fetch(backbone: str, out: Path) -> Path:
    if backbone.startswith(PRESET):
        with writing(target := out / file_stem(backbone)) as draft:
            _download(backbone.removeprefix(PRESET).partition(":")[0], draft)
    elif (name := known_name(backbone)) in torchvision_nets.NAMES:
        with writing(target := out / f"{name}.safetensors") as draft:
            _convert(torchvision_nets.NAMES[name], draft)
    else:
        with writing(target := out / f"{name}.weights.h5") as draft:
            save_weights(BACKBONES[name][0](224, "imagenet"), draft)
    return target


def _download(repository: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(
            repository, local_dir=folder, allow_patterns=["*.json", "model.safetensors"]
        )
    except Exception as error:  # The hub and its HTTP client share no error class.
        raise UserError(str(error).strip()) from error


def _convert(name: str, file: Path) -> None:
    if not importlib.util.find_spec("torchvision"):
        raise UserError(
            "only torchvision opens these: `pip install torchvision`, and run this again."
        )
    done = subprocess.run(
        [sys.executable, "-c", _CONVERT, name, file], capture_output=True, text=True
    )
    if done.returncode:
        raise UserError(done.stderr.strip().rpartition("\n")[2])
