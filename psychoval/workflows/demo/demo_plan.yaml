# The demo's plan. Copy it, and change it to fit your study:
#   psychoval validate plan.yaml --out my-report
# Only `data` and `instrument` are needed. A section that you delete is left out of the report.
version: 1
study: A simulated trial of a fictional instrument
concept: How far a chronic disease limits everyday life, through activity, sleep, mood and energy.
context_of_use: >-
  Adults with early or established disease, in placebo-controlled trials of up to 24 weeks, where the change
  in the total score is a secondary endpoint.
objectives:
  - To confirm that the 18 items can be summed to one total score.
  - To assess that score's reliability, validity and responsiveness.
  - To estimate the change that patients find meaningful.

data:
  file: trial.csv                 # one row a patient and visit
  subject: subject
  visit: visit
  visits: [Baseline, Week 12, Week 24]

instrument:
  name: Everyday Impact Questionnaire (fictional)
  items: [q01, q02, q03, q04, q05, q06, q07, q08, q09, q10, q11, q12, q13, q14, q15, q16, q17, q18]
  categories: [0, 1]
  higher_is: worse
  domains:
    Activity: [q01, q02, q03, q04, q05, q06]
    Sleep: [q07, q08, q09, q10]
    Mood: [q11, q12, q13, q14]
    Energy: [q15, q16, q17, q18]
  scoring: {method: sum, min_answered: 0.8}

scores: [total]                   # also: domains, a domain's name, weighted_total, weighted_domains
populations:                      # beside "All patients"
  Early disease: {stage: Early}
characteristics: [age, sex, stage]

anchors:
  pgic:
    label: PGIC                   # the patient's global impression of change
    higher_is: better
    no_change: 4
    levels: {1: Very much worse, 2: Much worse, 3: A little worse, 4: No change,
             5: A little better, 6: Much better, 7: Very much better}
  pgis:
    label: PGIS                   # and of severity
    type: severity
    higher_is: worse
    levels: {0: None, 1: Mild, 2: Moderate, 3: Severe, 4: Very severe}

retest:                           # definitions of stable
  - {column: pgic, levels: 4}
  - {column: pain, change_within: 1}

comparators:
  pain: {label: Pain, higher_is: worse}
  function: {label: Physical function, higher_is: better}
  age: {label: Age, expect: unrelated}

known_groups:
  disease_activity: {label: Disease activity, higher_is: worse, cut: 2.1}

treatment: {column: arm, reference: Placebo}

irt:
  factors: 4                      # as the instrument claims; by default, the fewest that fit
  prior: 3                        # weak; 110 patients alone don't pin down a bifactor item's slopes
  dif: [stage]
  sensitivity_visits: [Week 12]

criteria: {reliability: 0.7, validity: 0.4, responsiveness: 0.4, anchor: 0.3}
seed: 1
