# The HAMD-17 total over six weeks, with dropout. Data: Goldstein and colleagues (2004), as in the R package rbmi.
#   psychoval model reports/plans/hamd_models.yaml --data hamd.csv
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
  terms: sqrt(weeks) + sqrt(weeks):THERAPY  # improvement is fastest at first
  random: {Intercept: normal, sqrt(weeks): normal}
  correlated: true

models:
  - model: MMRM
    df: kenward-roger
    contrasts:
      Mean of weeks 4 and 6: {4: 0.5, 6: 0.5}
      Any week: [{1: 1}, {2: 1}, {4: 1}, {6: 1}]
  - {name: MMRM (random intercept and AR1), model: MMRM, baseline: response,
     covariance: ar1h, random_intercept: true, method: ML}
  - S-CV
  - S-BI
  - {model: S-BI, random: {Intercept: normal, sqrt(weeks): normal, residual_sd: lognormal}}
