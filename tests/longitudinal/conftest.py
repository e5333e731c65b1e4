import numpy as np
import pytest

import psychoval as pv


@pytest.fixture(scope="session")
def bank():
    def item(k):
        slope, shift = 1 + 0.15 * k, 0.3 * (k % 4) - 0.4
        intercepts = tuple(-slope * (np.array([-1.6, -0.5, 0.6, 1.8]) + shift))
        return pv.Item(f"q{k}", (slope,), intercepts, tuple(range(5)), tuple(range(5)))

    return pv.Bank(tuple(map(item, range(8))))


@pytest.fixture(scope="session")
def link(bank):
    return pv.build_link(bank)


@pytest.fixture(scope="session")
def make_trial(bank):
    def make(n=20, visits=(0, 0.5, 1, 1.5, 2), seed=1, **changes):
        design = {
            "visits": visits,
            "n": n,
            "arms": {"placebo": {}, "active": {"offset": 0.3, "slowing": 0.3}},
            "baseline": {"mean": -0.3, "variance": 0.3},
            "slope": {"mean": 0.5, "variance": 0.15},
            "dropout": {"rate": 0.2},
        }
        trial = pv.simulate_trial(bank, pv.Design(**design | changes), seed)
        return trial.assign(active=(trial["arm"] == "active").astype(int))

    return make


@pytest.fixture(scope="session")
def trial(make_trial):
    return make_trial()


@pytest.fixture(scope="session")
def large_trial(make_trial):
    return make_trial(n=400, seed=2)
