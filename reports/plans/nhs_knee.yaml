# The Oxford Knee Score before and six months after knee replacement.
# Data: NHS Digital, Patient Reported Outcome Measures 2018/19, (c) 2020 HSCIC; one row a patient and visit.
#   psychoval validate reports/plans/nhs_knee.yaml --data nhs_knee.csv.gz
version: 1
study: NHS knee replacements, 2018/19

data:
  subject: id
  visit: visit
  visit_names: {baseline: Baseline, month6: Month 6}
  visits: [Baseline, Month 6]

instrument:
  name: Oxford Knee Score
  items: [oks_pain, oks_night_pain, oks_washing, oks_transport, oks_walking, oks_standing,
          oks_limping, oks_kneeling, oks_work, oks_confidence, oks_shopping, oks_stairs]
  categories: 0-4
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
