"""Sentences put together from parts."""

import re
from collections.abc import Iterable

from psychoval.report.numbers import percent


def joined(parts: Iterable[object], most: int = 8, clauses: bool = False, word: str = "and") -> str:
    """ "a, b and c"; of a longer list, the first `most` and a count. Clauses take a comma before the last."""
    words = [str(part) for part in parts]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])}{',' * clauses} {word} {words[-1]}"


def sentence(text: str) -> str:
    """With a capital and a full stop. Its first word must not be a name from the user's data."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))


def in_a_sentence(text: str) -> str:
    """Without the capital of an ordinary first word. "ICC", "Q3" and "OmegaH" keep theirs."""
    return text[0].lower() + text[1:] if re.match(r"([A-Z][a-z]+|A(?= [a-z]))\b(?!_)", text) else text


def run_together(clauses: Iterable[str]) -> list[str]:
    """Clauses alike up to their first number share those words: "r is 0.5 with A and 0.6 with B"."""
    ends: dict[str, list[str]] = {}
    for clause in clauses:
        start, *end = re.split(r"(?<= )(?=-?\d+\.\d)", clause, maxsplit=1)
        ends.setdefault(start, []).extend(end)
    return [start + joined(own, 4) for start, own in ends.items()]


def share(value: float) -> str:
    """A percentage in running text, where exactly none and all take no decimal, and a few are not none."""
    if 0 < value < 0.0005:
        return "under 0.1%"
    return percent(value, 0 if value in (0, 1) else 1)


def counted(number: int, noun: str, plural: str = "") -> str:
    """ "no item", "1 item" or "1,200 items"."""
    return f"{f'{number:,}' if number else 'no'} {plural or f'{noun}s' if number > 1 else noun}"
