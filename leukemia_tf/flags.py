"""Dataclass fields that are also flags of the tools."""

import dataclasses
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any, TypeVar

from leukemia_tf.errors import UserError

_Settings = TypeVar("_Settings")


def flag(default: Any, text: str, **limits: Any) -> Any:
    """A field with its help text, and its `choices` or its `low` and `high` bounds.

    A method that only gives a shared flag another default or limit leaves `text` empty.
    """
    return dataclasses.field(default=default, metadata={"help": text, **limits})


def check_flags(settings: Any) -> None:
    """Refuses a dataclass of `flag` fields that holds a value outside a field's limits."""
    for field in dataclasses.fields(settings):
        value, limits = getattr(settings, field.name), field.metadata
        if "choices" in limits:
            chosen = value if isinstance(value, tuple) else (value,)
            if not chosen or not set(chosen) <= set(limits["choices"]):
                raise UserError(
                    f"--{field.name}={','.join(chosen)}: "
                    f"choose from {', '.join(limits['choices'])}."
                )
        if "low" in limits and not value >= limits["low"]:
            raise UserError(f"--{field.name}={value}: must be at least {limits['low']}.")
        if "high" in limits and value > limits["high"]:
            raise UserError(f"--{field.name}={value}: must be at most {limits['high']}.")


def from_flags(section: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    """The dataclass of those `values` that are its fields; the others keep their defaults."""
    names = {field.name for field in dataclasses.fields(section)}  # type: ignore[arg-type]
    chosen = {name: value for name, value in values.items() if name in names}
    return section(**{k: tuple(v) if isinstance(v, list) else v for k, v in chosen.items()})


def shown_path(text: str) -> str:
    """An absolute path by its last name. Reports travel, and folders name people and machines."""
    is_absolute = text.startswith(("/", "~")) or PureWindowsPath(text).is_absolute()
    return PureWindowsPath(text).name if is_absolute else text
