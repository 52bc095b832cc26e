# yaml-language-server: $schema=study.schema.json
title: Four upper limits on a signal (made-up data)
description: >
  Made-up data: one event, over a known background. As the background grows, the classical limit
  shrinks until it excludes every signal, while the other three stay positive.

data:
  n: 1
  background: 0  # swept below

parameters:
  s: {min: 0, label: signal, unit: events}

model:
  n: poisson(s + background)

priors:
  s: flat

outputs:
  classical: {kind: interval, side: upper, level: 90%}
  feldman_cousins: {kind: interval, level: 90%}
  cls: {kind: interval, method: cls, level: 90%}
  bayesian: {kind: interval, method: credible, side: upper, level: 90%}

sweep:
  data.background: {from: 0, to: 6, steps: 13}
