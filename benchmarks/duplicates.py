"""How many planted copies the duplicate search finds, what else it links, and how it scales.

python benchmarks/duplicates.py FOLDER...   plants copies among real images
python benchmarks/duplicates.py             times the search on synthetic signatures
"""

import io
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from leukemia_tf.catalogue.duplicates import find_copies
from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.landmarks import landmarks
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.catalogue.moved_copies import find_moved_copies
from leukemia_tf.catalogue.signatures import SIDE, signature

PLANTED = 200
# Scale and JPEG quality. Every copy is also flipped or turned at random.
DAMAGE = {"usual": ((0.4, 1.5), (60, 95)), "harsh": ((0.2, 0.4), (30, 60))}


def planted_copy(pixels, damage, rng):
    scales, qualities = damage
    turned = np.rot90(pixels[:: rng.choice([-1, 1])], rng.integers(4))
    scale = rng.uniform(*scales)
    size = [round(side * scale) for side in turned.shape[1::-1]]
    file = io.BytesIO()
    resized = Image.fromarray(turned).resize(size, Image.Resampling(rng.integers(4)))
    resized.save(file, "JPEG", quality=int(rng.integers(*qualities)))
    return np.array(Image.open(file))


def moved_copy(pixels, rng):
    """As augmentation makes them: any angle, mirrored, zoomed, shifted, cropped, re-encoded."""
    height, width = pixels.shape[:2]
    centre = width / 2, height / 2
    motion = cv2.getRotationMatrix2D(centre, rng.uniform(0, 360), rng.uniform(0.8, 1.25))
    motion[:, 2] += rng.uniform(-0.1, 0.1, 2) * (width, height)
    fill = rng.choice([cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE])
    mirrored = np.ascontiguousarray(pixels[:: rng.choice([-1, 1])])
    moved = cv2.warpAffine(mirrored, motion, (width, height), borderMode=int(fill))
    top, left = (rng.uniform(0, 0.08, 2) * (height, width)).astype(int)
    file = io.BytesIO()
    Image.fromarray(moved[top:, left:]).save(file, "JPEG", quality=int(rng.integers(70, 95)))
    return np.array(Image.open(file))


def moved_recall(paths, rng):
    originals = np.array([landmarks(read_image(path)) for path in paths])
    for first, second in find_moved_copies(originals)[:, :2]:
        print(f"    moved: {paths[first].name} = {paths[second].name}")
    chosen = rng.permutation(len(paths))[:PLANTED]
    copies = [landmarks(moved_copy(read_image(paths[at]), rng)) for at in chosen]
    pairs = find_moved_copies(np.concatenate([originals, copies]))[:, :2]
    sets = connected(len(paths) + len(chosen), pairs)
    print(f"  moved: found {(sets[chosen] == sets[len(paths) :]).sum()} of {len(chosen)}")


def recall(folder):
    rng = np.random.default_rng(0)
    paths = find_images(folder)
    originals = np.array([signature(read_image(path)) for path in paths])
    links = find_copies(originals)[:, :2]
    print(f"{folder}: {len(paths):,} images, {len(links)} links among them")
    for first, second in links:
        print(f"    {paths[first].name} = {paths[second].name}")
    chosen = rng.permutation(len(paths))[:PLANTED]
    for name, damage in DAMAGE.items():
        copies = [signature(planted_copy(read_image(paths[at]), damage, rng)) for at in chosen]
        pairs = find_copies(np.concatenate([originals, copies]))[:, :2]
        sets = connected(len(paths) + len(chosen), pairs)
        print(f"  {name}: found {(sets[chosen] == sets[len(paths) :]).sum()} of {len(chosen)}")
    moved_recall(paths, rng)


def lookalikes(folder):
    """False links at C-NMC's full size, made harder: all cells get one area and one brightness."""
    cells = {path.read_bytes(): path for path in find_images(folder) if "UID_" in path.name}
    signatures, patients = [], []
    for path in cells.values():
        grey = read_image(path).mean(axis=2)
        inside = grey > 0
        even = Image.fromarray(np.clip(grey * 50 / grey[inside].mean(), 0, 255).astype(np.uint8))
        half = np.sqrt(inside.sum() / 25_000) * 225
        even = even.transform(even.size, Image.EXTENT, [225 - half] * 2 + [225 + half] * 2, 2)
        for angle in np.arange(0, 90, 1.5):
            signatures.append(signature(np.array(even.rotate(angle, 2).convert("RGB"))))
            patients.append(path.name.upper().split("_")[1])
    first, second = np.array(patients)[find_copies(np.array(signatures))[:, :2].T]
    print(f"  {len(patients):,} look-alikes: {(first != second).sum()} links between patients")


def scaling(count):
    """On random smooth signatures, one in a hundred of them a turned and noisy copy."""
    rng = np.random.default_rng(0)
    signatures = np.empty((count, 2, SIDE, SIDE), np.uint8)
    for part in np.array_split(signatures, count // 1000):
        noise = ndimage.gaussian_filter(rng.standard_normal(part.shape, np.float32), (0, 0, 1, 1))
        part[:] = np.clip(128 + 100 * noise, 4, 251)
    planted = count // 100
    turned = np.rot90(signatures[:planted], axes=(2, 3))
    signatures[-planted:] = turned + rng.integers(-4, 5, turned.shape)
    start = time.process_time()
    sets = connected(count, find_copies(signatures)[:, :2])
    found = (sets[:planted] == sets[-planted:]).sum()
    seconds = time.process_time() - start
    print(f"{count:,} synthetic signatures: {seconds:.1f} s of CPU, found {found} of {planted}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        recall(Path(name))
        if any(Path(name).rglob("UID_*")):
            lookalikes(Path(name))
    if not sys.argv[1:]:
        for size in (17_000, 170_000):
            scaling(size)
