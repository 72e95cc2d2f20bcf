"""Dataclass fields that are also flags of the tools."""

import dataclasses
from typing import Any

from leukemia_tf.errors import UserError


def flag(default: Any, text: str, **limits: Any) -> Any:
    """A field with its help text, and its `choices` or its `low` and `high` bounds."""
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
