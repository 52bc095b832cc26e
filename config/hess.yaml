# yaml-language-server: $schema=study.schema.json
title: A gamma-ray source, from on and off counts
description: >
  H.E.S.S. counted events towards HESS J1943+213 and in a larger region of empty sky. Is there a
  source, and how bright is it? Data: H.E.S.S. Collaboration, A&A 529 (2011) A49.

data:
  n_on: 281
  n_off: 4086
  alpha: 0.0379  # the on region's exposure over the off region's

parameters:
  s: {min: 0, label: signal, unit: counts}  # the limit makes the test one-sided
  b: {min: 0, label: background, unit: counts}

model:
  n_on: poisson(s + b)
  n_off: poisson(b / alpha)

priors:
  s: uniform(0, 500)
  b: flat

outputs:
  fit: {kind: estimate}
  discovery: {kind: test, h0: {s: 0}, alpha: 5 sigma}  # its signed_root is Li and Ma's significance
  range: {kind: interval, of: s, level: 0.9}
  belief: {kind: posterior, of: s}
