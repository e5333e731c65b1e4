# A response that levels off. Data: Goldstein and colleagues (2004), as in the R package rbmi.
#   psychoval model reports/plans/hamd_plateau.yaml --data hamd.csv
version: 1
study: Antidepressant trial

data: {subject: PATIENT, visit: WEEK}

score: HAMDTL17
baseline_score: BASVAL  # the file has no row for baseline
higher_is: worse
score_range: [0, 52]
time: {column: WEEK, name: weeks}
treatment: {column: THERAPY, reference: PLACEBO}

trajectory:
  expression: base - (pmax + drug * (THERAPY == "DRUG")) * (1 - exp(-k * weeks))
  start: {base: 20, pmax: 8, drug: 1, k: 0.3}
  random: {base: normal, pmax: normal, k: lognormal}

models:
  - {name: Plateau, model: S-CV}
  - name: Weibull
    model: S-CV
    expression: base - weibull(weeks, pmax + drug * (THERAPY == "DRUG"), td, power)
  - MMRM
