"""Seeded drawings of blood smears, for the demo and for tests. They stand for no real disease."""

from pathlib import Path

import cv2
import numpy as np

CLASSES = ("blast", "lymphocyte", "neutrophil")
PATIENT_PATTERN = r"(patient\d+)"
_CANVAS = 256
# The cell's radius, its nucleus's radius, and the cytoplasm's colour.
_LOOKS = {
    "blast": (62, 50, (140, 150, 215)),
    "lymphocyte": (36, 29, (170, 185, 225)),
    "neutrophil": (54, 15, (225, 185, 205)),
}


def draw_smear(
    label: str, random: np.random.Generator, size: int = 96, tint: np.ndarray | float = 1.0
) -> np.ndarray:
    """One white cell among red ones, as (size, size, 3) uint8 RGB."""
    canvas = np.full((_CANVAS, _CANVAS, 3), (240, 228, 226), np.uint8)

    def blob(centre: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
        axes = np.round(radius * random.uniform(0.88, 1.12, 2)).astype(int).tolist()
        middle = np.round(centre).astype(int).tolist()
        cv2.ellipse(canvas, middle, axes, random.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)

    for spot in random.uniform(0, _CANVAS, (14, 2)):
        blob(spot, 24, (222, 168, 168))
        blob(spot, 9, (234, 205, 203))
    cell, nucleus, cytoplasm = _LOOKS[label]
    centre = _CANVAS / 2 + random.normal(0, 6, 2)
    blob(centre, cell, cytoplasm)
    if label == "neutrophil":
        for angle in random.uniform(0, 7) + 1.2 * np.arange(random.integers(3, 5)):
            blob(centre + 24 * np.array([np.cos(angle), np.sin(angle)]), nucleus, (95, 50, 140))
    else:
        blob(centre, nucleus, (125, 75, 170) if label == "blast" else (80, 40, 130))
    smear = cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA)
    return np.clip(smear * tint + random.normal(0, 3, smear.shape), 0, 255).astype(np.uint8)


def write_smears(folder: Path, patients: int = 12, cells: int = 12, seed: int = 0) -> Path:
    """Writes <class>/patientN/M.png, `cells` a class and patient. Patients differ in stain."""
    random = np.random.default_rng(seed)
    for patient in range(patients):
        tint = random.uniform(0.93, 1.04, 3)
        for label in CLASSES:
            target = folder / label / f"patient{patient:02d}"
            target.mkdir(parents=True, exist_ok=True)
            for cell in range(cells):
                smear = draw_smear(label, random, tint=tint)
                cv2.imencode(".png", smear[..., ::-1])[1].tofile(target / f"{cell}.png")
    return folder


def write_patients(folder: Path, patients: int = 20, cells: int = 16, seed: int = 0) -> Path:
    """Writes cells/Patient_N/M.png, diagnoses.csv, and one more patient into new/.

    Every second patient has blasts among their cells, and so has the new one.
    """
    random, rows = np.random.default_rng(seed), ["patient,diagnosis"]
    for patient in range(patients + 1):
        tint, is_ill = random.uniform(0.93, 1.04, 3), patient % 2 == patients % 2
        target = folder / ("cells" if patient < patients else "new") / f"Patient_{patient:02d}"
        target.mkdir(parents=True)
        for cell in range(cells):
            label = "blast" if is_ill and cell % 2 else CLASSES[random.integers(1, 3)]
            smear = draw_smear(label, random, tint=tint)
            cv2.imencode(".png", smear[..., ::-1])[1].tofile(target / f"{cell}.png")
        rows.append(f"{target.name},{'leukemia' if is_ill else 'healthy'}")
    (folder / "diagnoses.csv").write_text("\n".join(rows[:-1]) + "\n")
    return folder
