# yaml-language-server: $schema=study.schema.json
title: Student's paired t test of two sleeping drugs
description: >
  Ten patients tried two drugs. Did the second give more sleep than the first?
  Data: Student, Biometrika 6 (1908) 1, from Cushny and Peebles (1905).

data:
  drug_1: [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]  # extra hours of sleep
  drug_2: [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
  gain: drug_2 - drug_1

parameters:
  mu: {label: mean gain, unit: h}
  sigma: {min: 0, label: spread between patients, unit: h}

model:
  gain: normal(mu, sigma)

priors:  # Jeffreys' choice for this test
  mu: cauchy(0, sigma / sqrt(2))
  sigma: log_uniform

hypotheses:
  no_gain: {fix: {mu: 0}}

outputs:
  fit: {kind: estimate, plot: {labels: {x: gain in sleep (h)}}}
  t_test: {kind: test, h0: no_gain}  # the model is linear and normal, so this is exact
  range: {kind: interval, of: mu}
  odds: {kind: compare, hypotheses: [no_gain, full]}
