# ADAS-Cog(11) from ADaM, with CIBIC+ as anchor. Data: CDISC pilot study 01.
#   psychoval validate reports/plans/cdisc_adas_cog.yaml \
#       --data adqsadas.csv.gz --data cibic=adqscibc.xpt --data adsl=adsl.xpt
version: 1
study: CDISC pilot study 01

data:
  layout: adam
  where: {ANL01FL: Y}  # rows carried forward (DTYPE) are left out by default
  visits: [Baseline, Week 8, Week 16, Week 24]
  join:
    cibic: {layout: adam, where: {ANL01FL: Y}}
    adsl: {where: {ITTFL: Y}}

instrument:
  name: ADAS-Cog(11)
  items: [ACITM01, ACITM02, ACITM04, ACITM05, ACITM06, ACITM07, ACITM08, ACITM11, ACITM12, ACITM13, ACITM14]
  categories: 0-5
  item_categories: {ACITM01: 0-10, ACITM07: 0-8, ACITM08: 0-12}
  non_integer: round  # word recall is a mean of trials
  higher_is: worse
  scoring: {method: sum, max_missing: 3}

characteristics: [AGE, SEX, RACE, EDUCLVL, MMSETOT]

anchors:
  CIBICVAL:
    label: CIBIC+
    higher_is: worse
    no_change: 4
    levels: {1: Marked improvement, 2: Moderate improvement, 3: Minimal improvement, 4: No change,
             5: Minimal worsening, 6: Moderate worsening, 7: Marked worsening}

comparators:
  ACITM03: {label: Delayed word recall, higher_is: worse}
  ACITM09: {label: Visual search, higher_is: better}

known_groups:
  MMSETOT: {label: MMSE at screening, higher_is: better, cut: median}

treatment: {column: TRT01P, reference: Placebo}

irt:
  dif: [SEX]
