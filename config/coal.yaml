# yaml-language-server: $schema=study.schema.json
title: When did coal mining become safer?
description: >
  Disasters in British mines in each year from 1851 to 1962, with one rate up to a year of change and
  another after it. Data: Jarrett, Biometrika 66 (1979) 191, counted by calendar year.

data:
  record: {file: coal.csv}  # columns: year, disasters

parameters:
  K: {integer: true, min: 1851, max: 1961, label: last year at the early rate}
  early: {min: 0, unit: per year}
  late: {min: 0, unit: per year}

define:
  rate: where(year <= K, early, late)

model:
  disasters: poisson(rate)

priors:
  K: discrete_uniform(1851, 1961)
  early: exponential(rate=1)
  late: exponential(rate=1)

hypotheses:
  no_change: {define: {rate: early}}  # K and late drop out

outputs:
  fit: {kind: estimate}
  belief: {kind: posterior}
  odds: {kind: compare, hypotheses: [no_change, full]}
