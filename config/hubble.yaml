# yaml-language-server: $schema=study.schema.json
title: Hubble's straight line
description: >
  The velocities of 24 nebulae against their distances. How steep is the line, and does it pass
  through the origin? The distances were far too small, so the slope is some six times today's.
  Data: Hubble, PNAS 15 (1929) 168, Table 1.

data:
  nebulae: {file: hubble.csv}  # columns: distance, velocity

parameters:
  H0: {label: Hubble constant, unit: km/s/Mpc}
  v0: {label: intercept, unit: km/s}
  sigma: {min: 0, label: scatter, unit: km/s}

define:
  age_in_Gyr: 977.8 / H0

model:
  velocity: normal(v0 + H0 * distance, sigma)

hypotheses:
  through_origin: {fix: {v0: 0}}

outputs:
  line: {kind: estimate}
  offset: {kind: test, h0: through_origin}
  law: {kind: estimate, of: [H0, age_in_Gyr], under: through_origin}
  range: {kind: interval, of: H0, under: through_origin, level: [68%, 95%]}
  contour: {kind: region, of: [H0, v0], method: profile, level: [68%, 95%]}
