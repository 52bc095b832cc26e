# yaml-language-server: $schema=study.schema.json
title: A search for a period, with its global p (simulated data)
description: >
  Simulated data: a star's velocity on 40 nights, with a period of 7.3 days and an amplitude of 2.5 m/s.
  Noise could have made a peak at any period, so each toy is searched over the whole range.

data:
  nights: {file: planet.csv}  # columns: time, velocity, error

parameters:
  K: {min: 0, label: amplitude, unit: m/s}
  period: {min: 2.5, max: 50, unit: days}
  phase: {unit: rad}
  v0: {label: mean velocity, unit: m/s}

model:
  velocity: normal(v0 + K * sin(2 * pi * time / period + phase), error)

outputs:
  fit: {kind: estimate}
  search: {kind: test, h0: {K: 0}}  # period and phase drop out, which makes the test a search
