"""Choices that a caller spells out."""

import re
from collections.abc import Sequence
from typing import TypeVar

from psychoval.errors import PlanError, suggestion

Choice = TypeVar("Choice", bound=str)


def one_of(given: str, choices: Sequence[Choice], what: str) -> Choice:
    """The choice that is meant, whatever the letter case, spaces and hyphens."""
    for choice in sorted(choices, key=lambda choice: choice != given):
        if _letters(choice) == _letters(given):
            return choice
    raise PlanError(f"{what}: '{given}' is unknown. {suggestion(given, choices)}")


def _letters(text: str) -> str:
    return re.sub(r"[-_\s()]", "", str(text).casefold())
