# A dose-ranging trial with placebo and 10, 30 and 100 mg. The data are simulated, with an ED50 of 20.
#   psychoval model reports/plans/doses_emax.yaml --data doses.csv
version: 1
study: Dose-ranging trial

data: {subject: subject, visit: visit}

bank: motor_like_bank.csv
score: score
higher_is: worse
time: time
treatment: {column: arm, reference: Placebo}

trajectory:
  expression: base + slope * time - emax(dose, emax, ed50) * (time > 0)
  random: {base: normal, slope: normal}

dose_response: {doses: [5, 10, 30, 60, 100]}
responders: {threshold: 3}
intervals: {profile: true, parameters: [emax, ed50]}
diagnostics: {covariates: [age]}

models:
  - {name: Emax, model: I-CV}
  - {name: Linear in dose, model: I-CV, expression: base + slope * time - drug * dose * (time > 0), start: {drug: 0}}
  - MMRM
