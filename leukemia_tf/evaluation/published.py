"""The papers' own figures, offered only to a run with their model, data set and protocol."""

import dataclasses
from typing import Any

from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.request import Request


@dataclasses.dataclass(frozen=True)
class Published:
    """`scores` are fractions by metric; `flags` are those that a run must have to stand beside."""

    source: str
    dataset: str
    classes: int
    images: int
    scores: dict[str, float]
    flags: dict[str, Any]
    by_class: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)


def _yadav(table: int, channels: str, accuracy: float, f1: float) -> Published:
    flags = {"method": "3snet", "channels": channels.split(",")}
    scores = {"accuracy": accuracy, "macro_f1": f1}
    source = f"Yadav et al. 2023, Table {table}"
    return Published(source, "aml_lmu", 15, 18365, scores, flags | _FIVE_FOLDS)


def _claro(table: int, accuracy: float, **model: Any) -> Published:
    source, scores = f"Claro et al. 2022, Table {table}", {"accuracy": accuracy}
    return Published(source, "leukemia_scenarios", 4, 3536, scores, model | _FIVE_FOLDS)


def _mohammed(head: str, backbone: str, *values: float) -> Published:
    flags = {"method": "gru_bilstm", "head": head, "backbone": backbone}
    names = ("accuracy", "sensitivity", "specificity", "precision", "f1")
    return Published(
        f"Mohammed et al. 2023, Table {3 if head == 'svm' else 4}",
        "cnmc",
        2,
        12528,
        dict(zip(names, values, strict=True)),
        flags | {"paper_split": "oversample_90/10"},
    )


def _glcm(distance: str, accuracy: float) -> Published:
    flags = {"method": "glcm", "distance": distance}
    split = {"paper_split": "per_class", "train_per_class": 65}
    source = "the GLCM paper, as the mean of 30 draws"
    return Published(source, "all_idb2", 2, 260, {"accuracy": accuracy}, flags | split)


def _dasariraju_types(search: bool, *pairs: tuple[float, float]) -> Published:
    flags = {"method": "morphology_forest", "paper_split": "70/30", "search": search}
    by_class = {
        name: {"precision": precision, "recall": recall}
        for name, (precision, recall) in zip(("EBO", "MOB", "PMO", "MYO"), pairs, strict=True)
    }
    source, dataset = "Dasariraju et al. 2020, Table 5", "aml_lmu/sampled_immature_types"
    return Published(source, dataset, 4, 674, {"accuracy": 0.9345}, flags, by_class)


_FIVE_FOLDS = {"split": "cv", "folds": 5, "paper_split": "kfold"}
# Table 7 of Claro et al.: accuracy without augmentation, and with all of it.
_CLARO_SINGLE = {
    "alexnet": (0.8274, 0.8446),
    "vgg16": (0.9272, 0.9295),
    "vgg19": (0.9130, 0.9165),
    "resnet50": (0.9162, 0.9289),
    "inceptionv3": (0.8924, 0.9275),
    "xception": (0.8904, 0.8930),
    "densenet121": (0.9255, 0.9400),
}
_CLARO_ENSEMBLE = [f"densenet121+{a}" for a in ("all", "rotation", "translation", "flip", "zoom")]
PUBLISHED = (
    _yadav(3, "grey,lbp,hog", 0.9816, 0.8811),
    _yadav(6, "grey,lbp", 0.9564, 0.8510),
    _yadav(7, "grey,hog", 0.9613, 0.8542),
    *(
        _claro(7, accuracy, method="transfer", backbone=backbone, augment=[augment])
        for backbone, pair in _CLARO_SINGLE.items()
        for augment, accuracy in zip(("none", "all"), pair, strict=True)
    ),
    _claro(9, 0.9473, method="multilevel", members=["densenet121+all", "vgg16+flip"]),
    _claro(10, 0.9459, method="ensemble", voting="majority", members=_CLARO_ENSEMBLE),
    _mohammed("svm", "densenet201", 0.9629, 0.9458, 0.9800, 0.9793, 0.9623),
    _mohammed("svm", "mobilenetv2", 0.9600, 0.9423, 0.9776, 0.9758, 0.9592),
    _mohammed("svm", "resnet101", 0.9576, 0.9399, 0.9753, 0.9744, 0.9568),
    _mohammed("softmax", "mobilenetv2", 0.9241, 0.8975, 0.9506, 0.9478, 0.9220),
    _mohammed("softmax", "densenet201", 0.9235, 0.8751, 0.9718, 0.9687, 0.9196),
    _glcm("euclidean", 0.8451),
    _glcm("manhattan", 0.8510),
    _glcm("canberra", 0.8518),
    Published(
        "Dasariraju et al. 2020, Table 3",
        "aml_lmu/sampled_immature_mature",
        2,
        1070,
        {"accuracy": 0.9299, "precision": 0.9123, "sensitivity": 0.9541, "specificity": 0.9048},
        {"method": "morphology_forest", "paper_split": "80/20"},
    ),
    _dasariraju_types(False, (1, 0.9130), (0.8750, 1), (0.6250, 0.8333), (0.9675, 0.9444)),
    _dasariraju_types(True, (1, 0.9130), (0.7778, 1), (0.6923, 0.75), (0.9756, 0.9677)),
)


def published_for(run: Run) -> Published | None:
    flags = Request.of(run.flags).flags
    by_paper = run.info["protocol"] == "paper" and flags["split"] in ("cv", "holdout")
    if run.kind != "train" or run.info["synthetic"] or not by_paper:
        return None
    dataset = flags["dataset"].lower()
    for entry in PUBLISHED:
        same_data = entry.dataset in (dataset, dataset.partition("/")[0])
        same_flags = all(_unordered(flags.get(k)) == _unordered(v) for k, v in entry.flags.items())
        if same_data and entry.classes == len(run.classes) and same_flags:
            return entry
    return None


def _unordered(value: Any) -> Any:
    return sorted(value) if isinstance(value, list) else value
