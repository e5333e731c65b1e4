# The ADAS-Cog(11) total over 24 weeks, with published item parameters. Data: CDISC pilot study 01.
# Bank: Balsis and colleagues (2012), as in the piraid package.
#   psychoval model reports/plans/cdisc_adas_cog_models.yaml --data adqsadas.csv.gz --bank adas-cog.yaml
version: 1
study: CDISC pilot study 01

data:
  layout: adam
  where: {ANL01FL: Y}  # rows carried forward (DTYPE) are left out by default
  visits: [Baseline, Week 8, Week 16, Week 24]

score: ACTOT
higher_is: worse
non_integer: round  # totals with a missing item are prorated
time: {column: ADY, origin: 1, per: 365.25, name: years}
treatment: {column: TRTP, reference: Placebo}

trajectory:
  terms: years + years:TRTP
  random: {Intercept: normal, years: normal}

primary: MMRM
models:
  - S-CV
  - MI-CV
  - SDI-CV
  - I-CV
  - S-BI
  - MI-BI
  - SDI-BI
  - I-BI
  - exact
  - {model: I-CV, sd: scaled, random: {Intercept: normal, years: normal, residual_sd: lognormal}}
  - {model: I-BI, sd: scaled, random: {Intercept: normal, years: normal, residual_sd: lognormal}}
  - {model: MMRM, df: kenward-roger}
