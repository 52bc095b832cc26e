# yaml-language-server: $schema=study.schema.json
title: Influenza in a boarding school, by differential equations
description: >
  One boy of 763 fell ill, and these are the numbers in bed on each day after. How many others does
  one case infect? The counts scatter more than Poisson's would, so they are negative binomial.
  Data: read from the figure in British Medical Journal 1 (1978) 587.

data:
  day: 1 + arange(14)
  in_bed: [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]

parameters:
  beta: {min: 0, label: rate of infection, unit: per day}
  gamma: {min: 0, label: rate of recovery, unit: per day}
  shape: {min: 0, label: shape of the scatter}

define:
  infections: beta * S * I / 763
  R0: beta / gamma

ode:
  time: day
  states:
    S: {initial: 762, rate: -infections}
    I: {initial: 1, rate: infections - gamma * I}

model:
  in_bed: negative_binomial(I, shape)

outputs:
  fit: {kind: estimate, of: [beta, gamma, shape, R0], plot: {labels: {y: boys in bed}}}
  range: {kind: interval, of: R0, method: profile}
