"""How the report opens: the plan's purpose, the conclusion on each score, and one table by property."""

from collections.abc import Sequence

import pandas as pd

from psychoval.report.document import Block, Column, Paragraph, Section, Table
from psychoval.report.prose import joined, sentence
from psychoval.workflows.validate.analysis import FEW_SCALES, MANY_SCORES, SCORE, Scope
from psychoval.workflows.validate.conclusion import (
    INCONCLUSIVE,
    NOT_SUPPORTED,
    SUPPORTED,
    WITH_RESERVATIONS,
    Conclusion,
)
from psychoval.workflows.validate.properties import (
    INDETERMINATE,
    INSUFFICIENT,
    NOT_APPLICABLE,
    NOT_STUDIED,
    SUFFICIENT,
)
from psychoval.workflows.validate.study import Validation
from psychoval.workflows.validate.study_plan import StudyPlan
from psychoval.workflows.validate.summary import main_estimates

SIGNS = {SUFFICIENT: "+", INSUFFICIENT: "\u2212", INDETERMINATE: "?", NOT_STUDIED: "", NOT_APPLICABLE: "n/a"}
RULES = (
    "The properties are COSMIN's (Prinsen et al. 2018); range of measurement and meaningful change are "
    "added, as aspects of interpretability. A property is sufficient if its main evidence could be judged "
    "and every criterion that was judged is met; of the hypotheses on construct validity and responsiveness, "
    "75% must be, and one that is tested at several visits counts by the share of them at which it holds. "
    "Appendix A has each criterion."
)


def opening_sections(validation: Validation, conclusions: Sequence[Conclusion]) -> list[Section]:
    scope = validation.populations[0]
    alerts = [
        Paragraph(text, alert=True) for each in validation.results() for text in each.alerts(scope) if text
    ]
    estimates = [main_estimates(validation)] if len(conclusions) > 1 else []
    return [
        Section("Purpose", _purpose(validation.plan)),
        Section("Conclusion", _conclusions(scope, conclusions)),
        Section("Summary by property", [_by_property(scope, conclusions), *alerts, *estimates]),
    ]


def _purpose(plan: StudyPlan) -> list[Block]:
    stated = {
        "concept of interest": [plan.concept],
        "context of use": [plan.context_of_use],
        "objectives": plan.objectives,
    }
    texts = {name: " ".join(_ended(text) for text in own if text.strip()) for name, own in stated.items()}
    blocks = [Paragraph(text, lead=sentence(name), shell=text) for name, text in texts.items() if text]
    if silent := [f"the {name}" for name, text in texts.items() if not text]:
        text = f"The plan does not state {joined(silent).replace(' and ', ' or ')}."
        blocks.append(Paragraph(text, shell=text))
    return [*blocks]


def _ended(text: str) -> str:
    text = " ".join(text.split())
    return text + "." * (text[-1] not in ".?!。")


def _conclusions(scope: Scope, conclusions: Sequence[Conclusion]) -> list[Block]:
    """The limits that several scores all share are said once."""
    if len(conclusions) == 1:
        return _in_full(scope, conclusions[0], ())
    shared = [limit for limit in conclusions[0].limits if all(limit in each.limits for each in conclusions)]
    blocks: list[Block] = [Paragraph(_counted(scope, conclusions))]
    for each in conclusions:
        label = scope.score_labels[each.score]
        if len(conclusions) <= MANY_SCORES:
            blocks.append(Section(label, _in_full(scope, each, shared)))
        else:
            parts = [
                each.statement,
                *(f"{lead} {text}" for lead, text in _parts(each, shared).items() if text),
            ]
            blocks.append(
                Paragraph(" ".join(parts).replace("..", "."), lead=f"{label}.", shell=_placeholder(label))
            )
    if len(conclusions) <= MANY_SCORES:
        return [*blocks, Section("Limits that apply to every score", [Paragraph(" ".join(shared))])]
    return [*blocks, Paragraph(" ".join(shared), lead="Limits that apply to every score.")]


def _in_full(scope: Scope, conclusion: Conclusion, shared: Sequence[str]) -> list[Block]:
    parts = _parts(conclusion, shared)
    parts["Evidence against:"] = parts["Evidence against:"] or "No criterion that could be judged was missed."
    return [
        Paragraph(conclusion.statement, shell=_placeholder(scope.score_labels[conclusion.score])),
        *(Paragraph(text, lead=lead.replace(":", ".")) for lead, text in parts.items() if text),
    ]


def _parts(conclusion: Conclusion, shared: Sequence[str]) -> dict[str, str]:
    return {
        "Evidence for:": " ".join(conclusion.evidence_for),
        "Evidence against:": " ".join(conclusion.evidence_against),
        "Limits:": " ".join(limit for limit in conclusion.limits if limit not in shared),
    }


def _placeholder(label: str) -> str:
    return f"[Whether the evidence supports the score {label}; the evidence for and against; its limits]"


def _counted(scope: Scope, conclusions: Sequence[Conclusion]) -> str:
    verbs = {
        SUPPORTED: "supports using {}",
        WITH_RESERVATIONS: "supports using {}, with reservations",
        INCONCLUSIVE: "is inconclusive on {}",
        NOT_SUPPORTED: "does not support using {}",
    }
    said = []
    for verdict, verb in verbs.items():
        labels = [scope.score_labels[each.score] for each in conclusions if each.verdict == verdict]
        if labels:
            word = "or" if verdict == NOT_SUPPORTED else "and"
            every = "both scores" if len(labels) == 2 else f"all {len(labels)} scores"
            if verdict == NOT_SUPPORTED:
                every = "either score" if len(labels) == 2 else f"any of the {len(labels)} scores"
            said.append(
                verb.format(every if len(labels) == len(conclusions) else joined(labels, 20, word=word))
            )
    use = "measuring change" if scope.follow_ups else "comparing groups"
    return f"For {use}, the evidence {'. It '.join(said)}."


def _by_property(scope: Scope, conclusions: Sequence[Conclusion]) -> Table:
    frame = pd.DataFrame({"score": each.score} | row for each in conclusions for row in each.properties)
    printed = frame.assign(
        score=frame["score"].map(scope.score_labels),
        property=frame["property"].str.capitalize(),
        criteria=(frame["met"].astype(str) + " of " + frame["judged"].astype(str)).where(
            frame["judged"] > 0, ""
        ),
    )
    columns = [
        Column("property", "Property", "text"),
        *[SCORE] * (len(conclusions) > 1),
        Column("rating", "Rating", "status"),
        Column("criteria", "Criteria met", "result"),
        Column("evidence", "Main evidence", "result"),
    ]
    printed = printed.sort_values("property", key=lambda names: pd.factorize(names)[0], kind="stable")
    footnotes = [RULES]
    if 1 < len(conclusions) <= FEW_SCALES:
        # What holds for every score is said once.
        alike = printed.groupby("property")["evidence"].transform("nunique") == 1
        alike &= printed.groupby("property")["rating"].transform(lambda own: own.eq(NOT_STUDIED).all())
        printed = printed.assign(score=printed["score"].mask(alike, "All")).drop_duplicates(
            ["property", "score"]
        )
    if len(conclusions) > FEW_SCALES:
        printed, columns = _side_by_side(printed)
        footnotes.insert(
            0,
            "+ sufficient; \u2212 insufficient; ? indeterminate; n/a not applicable; blank, not studied. A "
            "property that was studied for no score is left out. The table's CSV file has the evidence.",
        )
    heading = scope.heading(scope.data.visits, scope.score if len(conclusions) == 1 else None)
    title = "Ratings by measurement property"
    return Table("properties", title, frame, columns, _rated(frame), heading, footnotes, printed)


def _side_by_side(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Column]]:
    studied = rows.loc[rows["rating"].isin([SUFFICIENT, INSUFFICIENT, INDETERMINATE]), "property"].unique()
    signs = (
        rows.assign(sign=rows["rating"].map(SIGNS)).groupby(["score", "property"])["sign"].first().unstack()
    )
    wide = signs.loc[rows["score"].unique(), studied].reset_index()
    return wide, [SCORE, *(Column(name, name, "result") for name in studied)]


def _rated(frame: pd.DataFrame) -> str:
    rated = {
        rating: names
        for rating in (SUFFICIENT, INSUFFICIENT, INDETERMINATE)
        if (names := frame.loc[frame["rating"] == rating, "property"].tolist())
    }
    if not rated:
        return "No property could be rated."
    if frame["score"].nunique() == 1:
        said = [f"{rating} for {joined(names)}" for rating, names in rated.items()]
        return f"The evidence is {joined(said, clauses=True)}."
    said = [f"{len(names)} {'are' if len(names) > 1 else 'is'} {rating}" for rating, names in rated.items()]
    return f"Of the scores' ratings, {joined(said)}."
