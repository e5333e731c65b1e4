"""The draft's `instrument` section."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from psychoval.data.plans.yaml_data import BLANK
from psychoval.data.privacy import singles_out
from psychoval.errors import listing
from psychoval.workflows.draft import guesses
from psychoval.workflows.draft.guesses import Answers
from psychoval.workflows.draft.shape import Shape
from psychoval.workflows.draft.words import indented, word, words, wrapped

KEYING_ROWS = 20_000


def find_items(shape: Shape) -> tuple[dict[str, Answers], list[list[str]]]:
    """The likeliest items, and the other sets of like columns."""
    candidates = guesses.possible_items(shape.columns.drop(columns=list(shape.no_items), errors="ignore"))
    sets = [names for names in guesses.item_sets(candidates) if not _personal(names, candidates, shape)]
    names = guesses.without_total(shape.columns[sets[0]], candidates) if sets else []
    return {name: candidates[name] for name in names}, sets[1:]


def _personal(names: list[str], candidates: Mapping[str, Answers], shape: Shape) -> bool:
    """Whether their words are names and the like, as they can be in a file of few patients."""
    if not (worded := [name for name in names if candidates[name].words]):
        return False
    subjects = np.tile(pd.factorize(shape.subjects)[0], len(worded))
    return singles_out(pd.concat([shape.columns[name] for name in worded], ignore_index=True), subjects)


def instrument_lines(items: Mapping[str, Answers], others: list[list[str]], shape: Shape) -> Iterator[str]:
    yield "name: The instrument"
    if items:
        yield "items:  # GUESS from the columns' names and values"
        yield from indented(wrapped(items))
        if shape.derived:
            yield f"# No items, as the file marks them as derived: {listing(map(word, shape.derived))}"
        yield from (f"# Another set of like columns: {listing(map(word, names))}" for names in others[:6])
        yield from _categories(items)
        yield from _keying(items, shape.columns)
    else:
        yield "# No items were found. For a score that the file holds, remove the next two lines and give"
        yield "# scoring: {column: COLUMN, range: [LOWEST, HIGHEST]}."
        yield "# A file of total scores also suits 'psychoval model'."
        yield f"items: {BLANK}  # the item columns, as [q1, q2, q3]"
        yield f"categories: {BLANK}  # the codes that an answer can have, as 0-4"
    yield f"higher_is: {BLANK}  # better or worse: what a higher score means for the patient"
    yield "scoring: {method: sum, max_missing: 0}  # GUESS: follow the instrument's manual"
    yield "# domains: {NAME: [ITEM, ITEM]}"
    yield "# domain_scoring: {NAME: {higher_is: worse}}  # a domain's own direction or rule"
    yield "# recode: [{items: [ITEM], scores: {1: 5, 2: 4.4}}]  # answers that don't score their code"
    yield "# skips: [{items: [ITEM], when: {ITEM: 0}, score: 0}]  # items that are skipped by design"


def _categories(items: Mapping[str, Answers]) -> Iterator[str]:
    if answers_in_words := dict.fromkeys(text for answers in items.values() for text in answers.words):
        yield "labels:  # the code of each answer"
        yield from (f"  {word(text)}: {BLANK}" for text in answers_in_words)
        yield f"categories: {BLANK}  # those codes, as 0-4"
        return
    spans = {name: answers.codes for name, answers in items.items() if answers.codes}
    (low, high), share = Counter(spans.values()).most_common(1)[0]
    yield f"categories: {low}-{high}  # GUESS: the codes seen. The questionnaire may offer more"
    # Where most items agree, a narrower one has only an unused category.
    own = {
        name: (min(low, first), last)
        for name, (first, last) in spans.items()
        if (first, last) != (low, high) and not (share > len(spans) / 2 and low <= first and last <= high)
    }
    if own:
        yield "item_categories:  # GUESS"
        yield from (f"  {word(name)}: {first}-{last}" for name, (first, last) in own.items())
    missing = dict.fromkeys(code for answers in items.values() for code in answers.missing)
    doubt = "GUESS: far from the codes, so perhaps no answer"
    if any(
        first <= code <= last for code in missing if isinstance(code, int) for first, last in spans.values()
    ):
        yield f"item_missing:  # {doubt}"
        yield from (
            f"  {word(name)}: {words(found.missing)}" for name, found in items.items() if found.missing
        )
    elif missing:
        yield f"missing: {words(missing)}  # {doubt}"
    if fractions := [name for name, answers in items.items() if answers.fractions]:
        yield f"non_integer: {BLANK}  # missing or round: such values are in {listing(map(word, fractions))}"
        yield "# If half points are real answers, remove that line and write categories as 0-4 by 0.5"


def _keying(items: Mapping[str, Answers], columns: pd.DataFrame) -> Iterator[str]:
    numbers = guesses.item_codes(columns.dropna(how="all", subset=list(items)).head(KEYING_ROWS), items)
    if numbers.shape[1] > 2 and (against := guesses.against_the_rest(numbers)):
        yield f"reversed: {BLANK}  # from the manual. These run against the rest: {words(against)}"
        yield "# Reversing all the others instead turns the score round, and 'higher_is' with it."
    else:
        yield "reversed: []  # GUESS: items whose highest code scores lowest"
