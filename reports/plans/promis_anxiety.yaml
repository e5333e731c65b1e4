# PROMIS Anxiety: DIF by age, gender and education in 766 people.
# Data: PROMIS, through the R package lordif; one row a person, with no id.
#   psychoval validate reports/plans/promis_anxiety.yaml --data promis_anxiety.csv
version: 1
study: PROMIS Anxiety item bank

instrument:
  name: PROMIS Anxiety
  items: [R1, R2, R3, R4, R5, R6, R7, R8, R9, R10, R11, R12, R13, R14, R15,
          R16, R17, R18, R19, R20, R21, R22, R23, R24, R25, R26, R27, R28, R29]
  categories: 1-5
  higher_is: worse

data: {}

characteristics: [age, gender, education]

irt:
  dif: [age, gender, education]
