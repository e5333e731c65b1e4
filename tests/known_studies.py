"""Simulated trials of an eight-item scale, each sound or with one known fault."""

import numpy as np
import pandas as pd

ITEMS = [f"q{k}" for k in range(1, 9)]
PLAN = {
    "data": {
        "subject": "subject",
        "visit": "visit",
        "visits": ["Baseline", "Week 12"],
        "ranges": {"pain": [-9, 19], "fatigue": [-9, 19]},
    },
    "instrument": {"items": ITEMS, "categories": "0-4", "higher_is": "worse"},
    "anchors": {"pgic": {"higher_is": "worse", "no_change": 3}},
    "retest": [{"column": "pgic", "levels": 3}],
    "comparators": {"pain": {"higher_is": "worse"}, "fatigue": {"higher_is": "worse"}},
    "irt": {"dif": ["sex"]},
    "bootstrap": 100,
}
FAULTS = ("weak items", "two dimensions", "another concept", "unstable", "unresponsive", "biased item")


def trial(patients: int, fault: str = "", seed: int = 0) -> pd.DataFrame:
    """The related measures and the anchor follow the true concept, which the items may not."""
    assert fault in ("", *FAULTS)
    random = np.random.default_rng(seed)

    def noise(sd: float = 1.0) -> np.ndarray:
        return random.normal(0, sd, patients)

    start, change, sex = noise(), noise(0.8) - 0.2, random.integers(2, size=patients)
    other_start, other_change = noise(), noise(0.8)
    pgic = 1 + np.digitize(change + noise(0.25), [-1.2, -0.45, 0.45, 1.2])
    slopes = np.linspace(1.8, 2.6, 8) * (0.3 if fault == "weak items" else 1)
    visits = []
    for later, visit in enumerate(PLAN["data"]["visits"]):
        concept, other = start + later * change, other_start + later * other_change
        measured = {
            "another concept": other,
            "unstable": 0.7 * concept + noise(0.7),
            "unresponsive": start,
        }.get(fault, concept)
        theta = np.tile(measured[:, None], 8)
        if fault == "two dimensions":
            theta[:, 4:] = (0.2 * concept + 0.98 * other)[:, None]
        if fault == "biased item":
            theta[:, 3] += sex
        latent = slopes * theta + random.logistic(size=theta.shape)
        answers = pd.DataFrame(np.digitize(latent, [-3, -1, 1, 3]), columns=ITEMS)
        related = {name: (5 + 1.5 * concept + noise(0.7)).round(1) for name in PLAN["comparators"]}
        keys = {"subject": np.arange(patients), "visit": visit, "sex": np.where(sex, "F", "M")}
        visits.append(answers.assign(**keys, **related, pgic=pgic if later else np.nan))
    return pd.concat(visits, ignore_index=True)
