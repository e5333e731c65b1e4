"""Writes motor_like_bank.csv: a fictional motor examination of 35 graded items, each scored 0 to 4."""

from pathlib import Path

import numpy as np
import pandas as pd

ITEMS = 35

rng = np.random.default_rng(35)
slopes = rng.lognormal(0, 0.35, ITEMS)
# As in early disease, few patients reach the upper categories.
steps = np.column_stack([rng.normal(0, 1.2, ITEMS), rng.uniform(1.5, 3.5, (ITEMS, 3)) / slopes[:, None]])
bank = pd.DataFrame(steps.cumsum(axis=1), columns=["b1", "b2", "b3", "b4"])
bank.insert(0, "a", slopes)
bank.insert(0, "item", [f"motor{number:02}" for number in range(1, ITEMS + 1)])
bank.assign(lowest_code=0).round(3).to_csv(Path(__file__).with_name("motor_like_bank.csv"), index=False)
