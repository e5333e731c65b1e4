import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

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
