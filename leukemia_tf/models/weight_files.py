"""Finds a backbone's weights in a folder that holds those of several."""

import re
from pathlib import Path

from leukemia_tf.errors import UserError

PRESET = "hf://"


def file_stem(backbone: str) -> str:
    """The name under which `leukemia-tf weights` stores them."""
    if backbone.startswith(PRESET):
        return backbone.removeprefix(PRESET).partition(":")[0].replace("/", "--")
    return _letters(backbone)


def weights_for(backbone: str, weights: str) -> str:
    """imagenet, none, or the path of this backbone's own file, or of a preset's own folder."""
    if weights in ("imagenet", "none"):
        return weights
    path, is_preset = Path(weights).expanduser(), backbone.startswith(PRESET)
    if not path.exists():
        raise UserError(f"--weights={weights}: no such file. Give imagenet, none, or a path.")
    if path.is_file() or (is_preset and (path / "config.json").exists()):
        return str(path)
    if found := find_weights(backbone, path):
        return str(found)
    raise UserError(
        f"--weights={weights} holds none for {backbone}. Fetch them with: "
        f"leukemia-tf weights {backbone} --out={weights}"
    )


def find_weights(backbone: str, folder: Path) -> Path | None:
    """Also under the names that Keras, torchvision and `hf download` give."""
    stem = file_stem(backbone)
    for path in sorted(folder.iterdir()):
        if backbone.startswith(PRESET):
            if path.name in (stem, stem.partition("--")[2]) and path.is_dir():
                return path
        elif path.suffix in (".h5", ".safetensors"):
            name = _letters(re.split(r"[._]weights|\.", path.name)[0])
            if name in (stem, f"{stem}11"):  # squeezenet1_1
                return path
    return None


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
