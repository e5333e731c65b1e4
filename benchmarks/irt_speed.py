"""psychoval beside R mirt, R TAM and PyPI mirt, with each one's estimates evaluated on one dense grid.

Needs Rscript with mirt and TAM, `pip install mirt` and ../shared.

python -m benchmarks.irt_speed [PATTERN ...] [--peers r tam pypi]

R mirt takes about ten minutes, PyPI mirt three and TAM one.
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator

import numpy as np
import pandas as pd

import psychoval as pv
from benchmarks.harness import RESULTS, SHARED, save, seconds
from benchmarks.irt_peers import AFTER_A_FIT, Work, in_pypi, in_r, in_tam
from psychoval.irt.likelihood.marginal import choose_nodes, general_and_specific, log_likelihood
from tests.simulated import domains_of, study

PEERS = {"r": in_r, "tam": in_tam, "pypi": in_pypi}
QOL_DOMAINS = {
    name: [f"q{item:02d}" for item in items]
    for name, items in {
        "activity": [1, 4, 8, 9, 11, 14, 16],
        "sleep": [2, 5, 6],
        "emotion": [3, 13, 15, 17, 18],
        "fatigue": [7, 10, 12],
    }.items()
}


def reference_rows() -> Iterator[Work]:
    qol = pd.read_csv(SHARED / "data/qol18.csv")
    group = pd.factorize(qol.pop("group"))[0]
    promis = pd.read_csv(SHARED / "data/promis_anxiety.csv").iloc[:, 3:] - 1
    yield Work("qol18, 2PL", "fit", qol)
    yield Work("PROMIS Anxiety, graded", "fit", promis)
    yield Work("PROMIS Anxiety, partial credit", "gpcm", promis)
    yield Work("PROMIS Anxiety, partial credit with equal slopes", "rasch", promis)
    knee = pd.read_csv(SHARED / "data/nhs_knee.csv.gz").query("visit == 'baseline'")
    knee = knee.filter(regex="^oks_(?!total)").dropna(how="all")
    yield Work("Knee at baseline, partial credit", "gpcm", knee, r_errors=False)
    yield Work("100,000 x 40, graded", "fit", study(100_000, 40, 5), r_errors=False)
    yield Work("qol18, bifactor", "bifactor", qol, domains=QOL_DOMAINS, r_errors=False)
    for factors in (2, 3, 4):
        yield Work(f"qol18, EFA with {factors} factors", "efa", qol, factors, r_errors=False)
    yield Work("qol18, correlated factors", "correlated", qol, domains=QOL_DOMAINS, r_errors=False)
    yield Work("PROMIS Anxiety, C2", "c2", promis)
    yield Work("qol18, Wald-2 sweep", "wald2", qol, group=group)
    yield Work("qol18, default DIF", "dif", qol, group=group)


def other_rows() -> Iterator[Work]:
    yield Work("50 x 4, 3 categories", "fit", study(50, 4, 3, seed=3))
    yield Work("600 x 200, binary", "fit", study(600, 200, 2, seed=2), r_errors=False)
    yield Work("5,000 x 10, 11 categories", "fit", study(5000, 10, 11, seed=3))
    yield Work("2,000 x 30, 4 categories, 40% missing", "fit", study(2000, 30, 4, missing=0.4, seed=4))
    yield Work("20,000 x 24, binary, 10% missing", "fit", study(20_000, 24, 2, missing=0.1, seed=5))
    four = study(700, 16, 4, factors=4, seed=6)
    yield Work(
        "700 x 16, 4 categories, bifactor", "bifactor", four, domains=domains_of(four, 4), r_errors=False
    )
    yield Work(
        "800 x 12, 5 categories, EFA with 2 factors", "efa", study(800, 12, 5, 2, seed=7), 2, r_errors=False
    )
    yield Work("20,000 x 24, 5 categories, EAP scores", "scores", study(20_000, 24, 5, seed=8))
    yield Work(
        "1,500 x 12, 4 categories, default DIF", "dif", study(1500, 12, 4, seed=9), group=np.arange(1500) % 2
    )
    yield Work("1,200 x 15, 6 categories, partial credit", "gpcm", study(1200, 15, 6, seed=10))
    five = study(400, 15, 3, factors=5, missing=0.1, seed=11)
    yield Work(
        "400 x 15, 3 categories, 5 correlated factors",
        "correlated",
        five,
        domains=domains_of(five, 5),
        r_errors=False,
    )
    yield Work(
        "700 x 24, 4 categories, EFA with 6 factors", "efa", study(700, 24, 4, 6, seed=12), 6, r_errors=False
    )
    yield Work("2,000 x 70, binary, C2", "c2", study(2000, 70, 2, seed=13))
    yield Work("4,000 x 25, 4 categories, S-X2", "item_fit", study(4000, 25, 4, seed=14))
    yield Work("4,000 x 25, 4 categories, local dependence", "dependence", study(4000, 25, 4, seed=14))


def in_psychoval(work: Work):
    """Fits include their SEs, but for an EFA, where R gives none for the rotated solution."""
    if work.kind in AFTER_A_FIT:
        fit = pv.fit_irt(work.answers)
        return seconds(
            {
                "c2": lambda: pv.global_fit(fit).statistic,
                "item_fit": lambda: pv.item_fit(fit).table["statistic"],
                "dependence": lambda: pv.local_dependence(fit).table["statistic"],
                "scores": lambda: pv.score(fit, work.answers)["theta"],
            }[work.kind]
        )
    if work.group is not None:
        method = "wald2" if work.kind == "wald2" else "anchored"
        return seconds(lambda: pv.detect_dif(work.answers, work.group, method=method))
    if work.kind == "efa":
        return seconds(lambda: pv.fit_efa(work.answers, n_factors=work.factors))

    def with_errors():
        structure = "unidimensional" if work.kind in ("fit", "gpcm") else work.kind
        model = "gpcm" if work.kind in ("gpcm", "rasch") else "graded"
        fit = pv.fit_irt(work.answers, structure=structure, domains=work.domains, model=model)
        assert fit.bse.notna().any()
        return fit

    return seconds(with_errors, most=100)


def shortfall(fit, peer: dict) -> float:
    """How far the peer's log-likelihood lies below psychoval's, on nodes far finer than either used."""
    group = fit.estimate.model.groups[0]
    narrow = general_and_specific if group.specific is not None else np.asarray

    def value(slopes, intercepts) -> float:
        parameters = narrow(np.array(slopes)), np.array(intercepts)
        nodes = choose_nodes(group.patterns, *parameters, group.specific, level=4)
        found = log_likelihood(nodes, group.patterns, *parameters)
        return found.value if found else -np.inf

    return value(*group.standardised(fit.estimate.x)) - value(peer["slopes"], peer["intercepts"])


def compare(work: Work, peers: list[str]) -> dict:
    found = {name: peer for name in peers if (peer := PEERS[name](work))}
    row: dict = {"work": work.name}
    if found:
        time, result = in_psychoval(work)
        row["seconds"] = time
        for name, peer in found.items():
            row |= {f"{name}_seconds": peer["seconds"], f"{name}_ratio": peer["seconds"] / time}
            if "slopes" in peer:
                row[f"{name}_shortfall"] = shortfall(result, peer)
            if "result" in peer:
                ours, theirs = np.ravel(result), np.ravel(peer["result"])
                row[f"{name}_gap_percent"] = 100 * np.linalg.norm(theirs - ours) / np.linalg.norm(ours)
    print(row, flush=True)
    return row


def demo_row(table: pd.DataFrame) -> dict:
    """The whole command, against R's six fits of qol18, which has the size and structure of the demo."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["psychoval", "demo", "--out", folder]
        time = seconds(lambda: subprocess.run(command, check=True, capture_output=True))[0]
    in_all = table.loc[table["work"].str.match("qol18, (2PL|bifactor|EFA|correlated)"), "r_seconds"].sum()
    return {"work": "psychoval demo", "seconds": time, "r_seconds": in_all, "r_ratio": in_all / time}


def main(patterns: list[str], peers: list[str]) -> None:
    """Only rows that match a pattern are measured again, beside these peers. Each ratio is from one run."""
    works = {work.name: work for work in (*reference_rows(), *other_rows())}
    rows = {row["work"]: row for row in pd.read_csv(RESULTS / "irt_speed.csv").to_dict("records")}
    for name, work in works.items():
        if re.search("|".join(patterns), name):
            rows[name] = rows.get(name, {}) | compare(work, peers)
    table = pd.DataFrame([rows[name] for name in works if name in rows])
    means = np.exp(np.log(table.filter(like="_ratio")).mean())
    save(
        "irt_speed", pd.concat([table, pd.DataFrame([{"work": "geometric mean", **means}, demo_row(table)])])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    main(**vars(parser.parse_args()))
