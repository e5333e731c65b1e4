# The 25 personality items of the bfi: does a five-factor EFA recover their five scales?
# Data: the SAPA project, through the R package psych; one row a person, with no id.
#   psychoval validate reports/plans/bfi.yaml --data bfi.csv
version: 1
study: Big Five Inventory

instrument:
  name: bfi
  items: [A1, A2, A3, A4, A5, C1, C2, C3, C4, C5, E1, E2, E3, E4, E5,
          N1, N2, N3, N4, N5, O1, O2, O3, O4, O5]
  categories: 1-6
  reversed: [A1, C4, C5, E1, E2, O2, O5]
  keyed_as_meant: [N1, N2, N3, N4, N5]  # neuroticism runs against the other four traits
  scoring: {method: mean, min_answered: 0.6}

data: {}

scores: [domains]
characteristics: [age, gender, education]

irt:
  factors: 5
  domains: efa
