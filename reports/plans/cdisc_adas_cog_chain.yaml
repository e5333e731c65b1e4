# The whole chain: validate fits a bank at baseline, and model uses it. Data: CDISC pilot study 01.
#   psychoval validate reports/plans/cdisc_adas_cog.yaml --out validation \
#       --data adqsadas.csv.gz --data cibic=adqscibc.xpt --data adsl=adsl.xpt
#   psychoval model reports/plans/cdisc_adas_cog_chain.yaml --data adqsadas.csv.gz --bank validation/bank.json
version: 1
study: CDISC pilot study 01, with the study's own bank

data:
  layout: adam
  where: {ANL01FL: Y}
  visits: [Baseline, Week 8, Week 16, Week 24]

instrument:
  name: ADAS-Cog(11)
  items: [ACITM01, ACITM02, ACITM04, ACITM05, ACITM06, ACITM07, ACITM08, ACITM11, ACITM12, ACITM13, ACITM14]
  categories: 0-5
  item_categories: {ACITM01: 0-10, ACITM07: 0-8, ACITM08: 0-12}
  non_integer: round
  scoring: {method: sum, max_missing: 3}

non_integer: round
time: {column: ADY, origin: 1, per: 365.25, name: years}
treatment: {column: TRTP, reference: Placebo}

models:
  - S-CV
  - I-CV
  - I-BI
  - {model: I-BI, sd: scaled, random: {Intercept: normal, years: normal, residual_sd: lognormal}}
  - exact
  - items
  - MMRM
