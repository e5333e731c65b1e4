"""How often `validate`'s verdicts on structure err: for sound instruments, and for planted defects.

python -m benchmarks.structural_verdicts [--minutes M] [--cell TEXT] [--studies N] [--fresh]

Every study has its own seed, and the cells advance together. A run that is stopped saves its counts, and
the next goes on from them. `--minutes 0` only prints the manual's tables.
"""

import argparse
import os
import signal
import threading
import time
import zlib
from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.harness import RESULTS
from tests.structural_studies import DEFECTS, answers, validated

COUNTS = RESULTS / "structural_verdicts.csv"
TOTAL, OVER_TIME, MULTITRAIT = "A total score is supported", "Invariance over time", "Multitrait scaling"
OF_THE_MODEL = {
    "Dimensionality": "Dimensions",
    "IRT model fit": "Overall fit",
    "Local independence": "Local independence",
    "Item fit": "Item fit",
    "DIF by group": "DIF",
    TOTAL: "Total score",
}
OF_OTHER_ANALYSES = {
    "Monotonicity": "Monotonicity",
    "Factor structure (CFA)": "CFA",
    "Logistic DIF by group": "Logistic DIF",
    "Item-total correlation": "Item-total",
    MULTITRAIT: "Multitrait",
    OVER_TIME: "Over time",
}
BLANKS = {
    "random": "blanks at random",
    "gate": "skips after a gate",
    "mild": "mild patients skip",
    "severe": "half is for the severe only",
    "stops": "severe patients stop",
    "latent": "blanks by theta itself",
}
SEED = 2027  # no rule was chosen on these studies
Tally = Counter[str]


class Cell(NamedTuple):
    patients: int
    items: int
    categories: int = 5
    defect: str = ""
    blanks: str = ""
    floor: bool = False
    twice: bool = False
    domains: bool = False  # two are declared, and their traits correlate 0.5

    @property
    def name(self) -> str:
        kind = {2: "binary", 5: ""}.get(self.categories, f"{self.categories} categories")
        words = [kind, "floor" * self.floor, "two visits" * self.twice, "two domains" * self.domains]
        words += [BLANKS.get(self.blanks, ""), self.defect]
        return ", ".join([f"{self.patients:,} x {self.items}", *filter(None, words)])

    def has(self, criterion: str) -> bool:
        return {TOTAL: not self.domains, MULTITRAIT: self.domains, OVER_TIME: self.twice}.get(criterion, True)


CELLS = [
    Cell(150, 5),
    Cell(150, 12, 2, floor=True),
    Cell(150, 40),
    Cell(300, 5, 2),
    Cell(300, 8, 2, floor=True),
    Cell(300, 8, 2, blanks="gate"),
    Cell(300, 8, 7, floor=True, twice=True),
    Cell(300, 8, blanks="stops"),
    Cell(300, 8, domains=True),
    Cell(300, 40, 2),
    *(Cell(1000, 10, blanks=blanks) for blanks in ("random", "mild", "severe", "latent")),
    Cell(2000, 8, 3, blanks="mild"),
    Cell(45_000, 5, 2),
    Cell(45_000, 40),
    *(Cell(600, items, defect=defect) for items in (5, 12, 40) for defect in DEFECTS),
]


def criteria_of(cell: Cell, seed: list[int]) -> dict[str, Any]:
    """DIF, the dearest part, is left out where another defect is planted."""
    truth = "second dimension" if cell.domains else cell.defect
    design = cell.patients, cell.items, cell.categories, truth, cell.blanks, cell.floor
    frame = answers(seed, *design, apart=0 if cell.defect else 0.5, twice=cell.twice)
    items = list(frame.filter(like="q"))
    domains = {"A": items[::2], "B": items[1::2]} if cell.domains else {}
    return validated(frame, cell.categories, None, domains, dif="group" if cell.defect in ("", "DIF") else ())


def study(cell: Cell, number: int) -> Tally:
    start = time.process_time()
    criteria = criteria_of(cell, [SEED, zlib.crc32(cell.name.encode()), number])
    found = Counter(studies=1, milliseconds=round(1000 * (time.process_time() - start)))
    if cell.defect:
        name, words = DEFECTS[cell.defect]
        found["named"] += (
            name in criteria and criteria[name].status == "not met" and words in criteria[name].reason
        )
        return found
    for name in filter(cell.has, OF_THE_MODEL | OF_OTHER_ANALYSES):
        if (status := criteria[name].status if name in criteria else "") != "met":
            found[f"{name}: {'not met' if status == 'not met' else 'unjudged'}"] += 1
    return found


def load() -> dict[str, Tally]:
    tallies: dict[str, Tally] = {cell.name: Counter() for cell in CELLS}
    for cell, what, count in pd.read_csv(COUNTS).to_numpy() if COUNTS.exists() else ():
        if cell in tallies:
            tallies[cell][what] = count
    return tallies


def keep(tallies: dict[str, Tally]) -> None:
    rows = [(cell, *each) for cell, own in tallies.items() for each in sorted(own.items())]
    pd.DataFrame(rows, columns=["cell", "what", "count"]).to_csv(
        draft := COUNTS.with_suffix(".part"), index=False
    )
    draft.replace(COUNTS)


def print_for_the_manual(tallies: dict[str, Tally]) -> None:
    def table(heads: list[str], rows: list[list[Any]]) -> None:
        print()
        for row in [heads, ["---"] * len(heads), *rows]:
            print(f"| {' | '.join(map(str, row))} |")

    def errors(cell: Cell, name: str) -> str:
        own = tallies[cell.name]
        if not cell.has(name):
            return ""
        unjudged = own[f"{name}: unjudged"]
        return f"{own[f'{name}: not met']}" + f" ({unjudged})" * (unjudged > 0)

    for heads in OF_THE_MODEL, OF_OTHER_ANALYSES:
        sound = [cell for cell in CELLS if not cell.defect]
        rows = [[c.name, tallies[c.name]["studies"], *(errors(c, name) for name in heads)] for c in sound]
        table(["Patients x items", "Studies", *heads.values()], rows)
    planted = {(cell.defect, cell.items): tallies[cell.name] for cell in CELLS if cell.defect}
    named = {key: f"{own['named']} of {own['studies']}" for key, own in planted.items()}
    lengths = sorted({items for _, items in named})
    rows = [
        [defect[0].upper() + defect[1:], *(named[defect, items] for items in lengths)] for defect in DEFECTS
    ]
    table(["Defect", *(f"{items} items" for items in lengths)], rows)
    costs = [
        [cell, f"{own['milliseconds'] / own['studies'] / 1000:.2f}"] for cell, own in tallies.items() if own
    ]
    table(["Cell", "CPU seconds a study"], costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this much CPU time")
    parser.add_argument("--cell", default="", help="only the cells with this text in their name")
    parser.add_argument("--studies", type=int, default=500, help="in every cell")
    parser.add_argument("--fresh", action="store_true", help="forget these cells' counts, as after a change")
    options = parser.parse_args()
    if not (cells := [cell for cell in CELLS if options.cell in cell.name]):
        parser.error(f"No such cell. They are: {'; '.join(cell.name for cell in CELLS)}")
    if hasattr(os, "sched_setaffinity"):  # workers cost more than they save here, and hide their time
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    tallies, stopped = load(), threading.Event()
    for cell in cells * options.fresh:
        tallies[cell.name].clear()
    for each in signal.SIGTERM, signal.SIGINT:
        signal.signal(each, lambda *_: stopped.set())

    def done(cell: Cell) -> int:
        return tallies[cell.name]["studies"]

    end, saved = time.process_time() + 60 * options.minutes, time.monotonic()
    try:
        while done(cell := min(cells, key=done)) < options.studies:
            if time.process_time() >= end or stopped.is_set():
                break
            tallies[cell.name] += study(cell, done(cell))
            if time.monotonic() > saved + 20:
                keep(tallies)
                saved = time.monotonic()
    finally:
        keep(tallies)
    print_for_the_manual(tallies)


if __name__ == "__main__":
    main()
