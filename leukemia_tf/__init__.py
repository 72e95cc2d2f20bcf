"""From blood-smear images to an honestly scored, deployable leukemia classifier."""

import importlib
import os
from typing import Any

__version__ = "0.1.0"

# TensorFlow reads these when it is first imported, which may be from any of our modules.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_GCE_CHECK", "true")

# Resolved on first use, so that `--help` does not wait for TensorFlow.
_PUBLIC = {
    "UserError": "errors",
    "read_image": "catalogue.images",
    "train": "experiment.api",
    "load": "experiment.api",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'leukemia_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"leukemia_tf.{_PUBLIC[name]}"), name)
