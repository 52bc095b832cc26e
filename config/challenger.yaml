# yaml-language-server: $schema=study.schema.json
title: Did cold damage the space shuttle's O-rings?
description: >
  Each of the 23 flights before Challenger had six O-rings. Does cold matter, what was the risk at
  the 31°F of its launch, and how strong an effect could these flights have shown? No flight was
  colder than 53°F, so the risk at 31°F rests on the shape of the model.
  Data: Dalal, Fowlkes and Hoadley, JASA 84 (1989) 945.

data:
  flights: {file: challenger.csv}  # columns: temperature, damaged

parameters:
  a: {label: log odds at 70°F}
  b: {label: slope of the log odds, unit: per °F}

define:
  risk_at_31F: logistic(a + b * (31 - 70))  # of damage to one O-ring

model:
  damaged: binomial(6, logistic(a + b * (temperature - 70)))

priors:  # read by the posterior alone
  a: normal(0, 5)
  b: normal(0, 0.5)

outputs:
  fit: {kind: estimate, of: [a, b, risk_at_31F]}
  cold_matters: {kind: test, h0: {b: 0}}
  risk: {kind: interval, of: risk_at_31F}
  # The risk at 70°F stays at its fitted 5% while the slope varies.
  reach: {kind: power, test: cold_matters, truth: {a: -3, b: {from: -0.25, to: 0, steps: 6}}}
  belief: {kind: posterior, of: [a, b, risk_at_31F], via: mcmc}
