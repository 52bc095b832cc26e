# yaml-language-server: $schema=study.schema.json
title: The 6-MP trial, with censored survival times
description: >
  Weeks in remission of 42 children with leukaemia, on 6-mercaptopurine or a placebo. Twelve were
  still well when last seen. The trial's pairing is ignored.
  Data: Freireich et al., Blood 21 (1963) 699, as given by Gehan, Biometrika 52 (1965) 203.

data:
  trial: {file: leukaemia.csv}  # columns: arm, weeks, still_well

parameters:
  hazard: {min: 0, label: relapse rate on placebo, unit: per week}
  ratio: {min: 0, label: hazard ratio}

define:
  rate: hazard * where(arm == "6-MP", ratio, 1)

model:
  weeks: censored(exponential(rate=rate), above=still_well)  # a flagged time is only a lower bound

outputs:
  fit: {kind: estimate, plot: {labels: {x: time (weeks), y: share in remission}}}
  no_effect: {kind: test, h0: {ratio: 1}}
  range: {kind: interval, of: ratio}
