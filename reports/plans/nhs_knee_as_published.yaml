# The analysis of nhs_knee.yaml, from the file as it is issued: one row a patient, and no identifier.
# Data: NHS Digital, Patient Reported Outcome Measures 2018/19, (c) 2020 HSCIC.
#   psychoval validate reports/plans/nhs_knee_as_published.yaml --data nhs_knee_as_published.csv.gz
version: 1
study: NHS knee replacements, 2018/19

data:
  patterns:
    Baseline: ["Knee Replacement Pre-Op Q {}", "Pre-Op Q {}"]
    Month 6: ["Knee Replacement Post-Op Q {}", "Post-Op Q {}"]
  columns:
    oks_pain: Pain
    oks_night_pain: Night Pain
    oks_washing: Washing
    oks_transport: Transport
    oks_walking: Walking
    oks_standing: Standing
    oks_limping: Limping
    oks_kneeling: Kneeling
    oks_work: Work
    oks_confidence: Confidence
    oks_shopping: Shopping
    oks_stairs: Stairs
    sex: Gender
    revision: Revision Flag
    success: Sucess
    eq5d_index: EQ5D Index
  missing: {sex: "*", age_band: "*", success: 9, disability: 9, eq_vas: 999}
  labels:
    sex: {1: M, 2: F}
    age_band: {40 to 49: 40-49, 50 to 59: 50-59, 60 to 69: 60-69, 70 to 79: 70-79, 80 to 89: 80-89, 90 to 120: 90-120}
    disability: {1: 1, 2: 0}

instrument:
  name: Oxford Knee Score
  items: [oks_pain, oks_night_pain, oks_washing, oks_transport, oks_walking, oks_standing,
          oks_limping, oks_kneeling, oks_work, oks_confidence, oks_shopping, oks_stairs]
  categories: 0-4
  missing: 9
  higher_is: better
  scoring: {method: sum, max_missing: 2}

characteristics: [sex, age_band, revision]

anchors:
  success:
    label: Success
    higher_is: worse
    no_change: 3
    improved: [1, 2]
    levels: {1: Much better, 2: A little better, 3: About the same, 4: A little worse, 5: Much worse}

comparators:
  eq5d_index: {label: EQ-5D index, higher_is: better}
  eq_vas: {label: EQ VAS, higher_is: better}

known_groups:
  disability: {label: Disability, higher_is: worse, levels: {0: "No", 1: "Yes"}}

irt:
  structure: unidimensional  # the score is used as one total
  dif: [sex]
