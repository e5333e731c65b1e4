"""The analyses of a validation, in the order of the report and of its summary."""

from psychoval.workflows.validate.analyses.change.analysis import Change
from psychoval.workflows.validate.analyses.comparators import Comparators
from psychoval.workflows.validate.analyses.completion import Completion
from psychoval.workflows.validate.analyses.consistency import Consistency
from psychoval.workflows.validate.analyses.detectable import Detectable
from psychoval.workflows.validate.analyses.diary import DiaryCompliance, DiaryReliability
from psychoval.workflows.validate.analyses.directions import Directions
from psychoval.workflows.validate.analyses.discrimination import CriterionValidity, ResponsivenessAuc
from psychoval.workflows.validate.analyses.distributions import Distributions
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analyses.item_models.each_scale import ScaleModels
from psychoval.workflows.validate.analyses.item_retest import ItemRetest
from psychoval.workflows.validate.analyses.item_total import ItemTotal
from psychoval.workflows.validate.analyses.known_groups import KnownGroups
from psychoval.workflows.validate.analyses.link import TotalScoreLink
from psychoval.workflows.validate.analyses.missing_answers import MissingAnswers
from psychoval.workflows.validate.analyses.over_time.calibration import AllVisits
from psychoval.workflows.validate.analyses.over_time.invariance import Invariance
from psychoval.workflows.validate.analyses.over_time.reliable import ReliableChange
from psychoval.workflows.validate.analyses.polychorics import Polychorics
from psychoval.workflows.validate.analyses.raters import Raters
from psychoval.workflows.validate.analyses.responses import Responses
from psychoval.workflows.validate.analyses.responsiveness import Responsiveness
from psychoval.workflows.validate.analyses.retest import Retest
from psychoval.workflows.validate.analyses.sample import Sample
from psychoval.workflows.validate.analyses.scale_links import ScaleLinks
from psychoval.workflows.validate.analyses.structure.cfa import Cfa
from psychoval.workflows.validate.analyses.structure.crosswalk import Linking
from psychoval.workflows.validate.analyses.structure.invariance import FactorInvariance
from psychoval.workflows.validate.analyses.structure.logistic_dif import LogisticDif
from psychoval.workflows.validate.analyses.structure.model_checks import ObservedCurves, UnlikelyAnswers
from psychoval.workflows.validate.analyses.structure.rasch import Rasch
from psychoval.workflows.validate.analyses.structure.reduction import ItemReduction
from psychoval.workflows.validate.analyses.structure.scaling import Monotonicity, MultitraitScaling
from psychoval.workflows.validate.analyses.structure.short_form import Shortened
from psychoval.workflows.validate.analyses.treatment import Responders
from psychoval.workflows.validate.analysis import Analysis

ANALYSES: list[type[Analysis]] = [
    Sample,
    Completion,
    DiaryCompliance,
    MissingAnswers,
    Responses,
    Polychorics,
    ItemTotal,
    Monotonicity,
    MultitraitScaling,
    Cfa,
    FactorInvariance,
    Calibration,
    ScaleModels,
    LogisticDif,
    ObservedCurves,
    UnlikelyAnswers,
    Rasch,
    ItemReduction,
    Shortened,
    Directions,
    Distributions,
    Consistency,
    Retest,
    ItemRetest,
    Raters,
    DiaryReliability,
    Comparators,
    KnownGroups,
    CriterionValidity,
    Responsiveness,
    ResponsivenessAuc,
    AllVisits,
    Invariance,
    ReliableChange,
    Change,
    Detectable,
    Responders,
    Linking,
    TotalScoreLink,
    ScaleLinks,
]
# Those that take long and need little of the others, longest first. They run beside the rest.
COSTLY: list[type[Analysis]] = [Calibration, ScaleModels, Change, Invariance]
