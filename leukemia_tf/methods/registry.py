"""The class behind each value of `--method`, imported only when it is used."""

import pkgutil

from leukemia_tf.methods.contract import Method
from leukemia_tf.runs.settings import Recipe


def new_method(recipe: Recipe, classes: tuple[str, ...]) -> Method:
    return pkgutil.resolve_name(f"leukemia_tf.methods.{recipe.implementation}")(recipe, classes)
