# The Disability Assessment for Dementia from SDTM QS. Data: CDISC pilot study 01.
#   psychoval validate reports/plans/cdisc_disability.yaml --data qs.csv.gz --data adsl=adsl.xpt
version: 1
study: CDISC pilot study 01

data:
  layout: sdtm
  visits: [Baseline, Week 8, Week 16, Week 24]
  join:
    adsl: {where: {ITTFL: Y}}

instrument:
  name: Disability Assessment for Dementia
  items: [DAITM01, DAITM02, DAITM03, DAITM04, DAITM05, DAITM06, DAITM07, DAITM08, DAITM09, DAITM10,
          DAITM11, DAITM12, DAITM13, DAITM14, DAITM15, DAITM16, DAITM17, DAITM18, DAITM19, DAITM20,
          DAITM21, DAITM22, DAITM23, DAITM24, DAITM25, DAITM26, DAITM27, DAITM28, DAITM29, DAITM30,
          DAITM31, DAITM32, DAITM33, DAITM34, DAITM35, DAITM36, DAITM37, DAITM38, DAITM39, DAITM40]
  categories: 0-1
  missing: 96  # no score
  domains:
    basic: [DAITM01, DAITM02, DAITM03, DAITM04, DAITM05, DAITM06, DAITM07, DAITM08, DAITM09, DAITM10,
            DAITM11, DAITM12, DAITM13, DAITM14, DAITM15, DAITM16, DAITM17]
    instrumental: [DAITM18, DAITM19, DAITM20, DAITM21, DAITM22, DAITM23, DAITM24, DAITM25, DAITM26,
                   DAITM27, DAITM28, DAITM29, DAITM30, DAITM31, DAITM32, DAITM33, DAITM34, DAITM35,
                   DAITM36, DAITM37, DAITM38, DAITM39, DAITM40]
  higher_is: better
  scoring: {method: linear, range: [0, 100], min_answered: 0.5}  # the percentage of the scored items

characteristics: [AGE, SEX, RACE, EDUCLVL, MMSETOT]

anchors:
  CIBIC:
    label: CIBIC+
    higher_is: worse
    no_change: 4
    levels: {1: Marked improvement, 2: Moderate improvement, 3: Minimal improvement, 4: No change,
             5: Minimal worsening, 6: Moderate worsening, 7: Marked worsening}

comparators:
  ACTOT: {label: ADAS-Cog(11), higher_is: worse}

known_groups:
  MMSETOT: {label: MMSE at screening, higher_is: better, cut: median}

treatment: {column: TRT01P, reference: Placebo}

irt:
  prior: 3  # with 254 patients, items that nearly all can do would have runaway slopes
  max_factors: 3
