import json
import os
import shutil
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import psychoval as pv

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def require(available, reason):
    """Skip without an outside resource, except where .ci/run promises it."""
    if not available:
        (pytest.fail if os.environ.get("PSYCHOVAL_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    require(SHARED.is_dir(), "needs the real data and reference answers in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: json.loads((shared / "reference" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def program():
    """The path of an outside program, such as Rscript or gfortran."""

    def find(name):
        path = shutil.which(name)
        require(path, f"needs {name} on the PATH")
        return path

    return find


@pytest.fixture(scope="session")
def qol_domains():
    members = {
        "activity": [1, 4, 8, 9, 11, 14, 16],
        "sleep": [2, 5, 6],
        "emotion": [3, 13, 15, 17, 18],
        "fatigue": [7, 10, 12],
    }
    return {name: [f"q{item:02d}" for item in items] for name, items in members.items()}


@pytest.fixture(scope="session")
def reference_fit(shared, qol_domains):
    """The fit behind an entry of irt.json or irt_dense_grid.json, at default settings."""

    def table(name, items):
        return pd.read_csv(shared / "data" / name).filter(regex=items)

    @cache
    def fit(entry):
        qol = table("qol18.csv", "^q")
        if entry.startswith("qol18_efa"):
            return pv.fit_efa(qol, n_factors=int(entry[-1]))
        if entry.startswith("qol18_"):
            structure = entry.removeprefix("qol18_").replace("equal_slopes", "rasch")
            return pv.fit_irt(qol, structure=structure, domains=qol_domains)
        if entry == "bfi_neuroticism_with_missing":
            return pv.fit_irt(table("bfi.csv", "^N"))
        if entry == "nhs_knee_baseline_complete_rows":
            knee = table("nhs_knee.csv.gz", "^visit|^oks_(?!total)")
            return pv.fit_irt(knee[knee.pop("visit") == "baseline"].dropna())
        return pv.fit_irt(table(f"{entry}.csv", "^(?!age|gender|education|group)"))

    return fit
