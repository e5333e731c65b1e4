"""How often the report's conclusion on measuring change takes each verdict, in studies of known truth.

python -m benchmarks.conclusions
"""

import pandas as pd

import psychoval as pv
from benchmarks.harness import save
from psychoval.workflows.validate.conclusion import INCONCLUSIVE, NOT_SUPPORTED, SUPPORTED, WITH_RESERVATIONS
from tests.known_studies import FAULTS, PLAN, trial

# The fault, the patients and the number of studies.
CELLS = [("", 300, 200), ("", 80, 50), ("", 40, 50), *((fault, 300, 50) for fault in FAULTS)]


def main() -> None:
    rows = []
    for fault, patients, studies in CELLS:
        verdicts = [
            pv.validate(PLAN, trial(patients, fault, seed)).conclusions["total"].verdict
            for seed in range(studies)
        ]
        counts = {
            each: verdicts.count(each) for each in (SUPPORTED, WITH_RESERVATIONS, INCONCLUSIVE, NOT_SUPPORTED)
        }
        rows.append({"fault": fault or "none", "patients": patients, "studies": studies} | counts)
    save("conclusions", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
