# yaml-language-server: $schema=study.schema.json
title: A peak search, with its trials and Occam factors (simulated data)
description: >
  Simulated data: Poisson counts with s = 60, m = 125, b = 100 and slope = 40. A peak could have
  turned up anywhere. The test pays for that with a trials factor, and the evidence with an Occam factor.

data:
  spectrum: {file: peak_search.csv}  # columns: mass, count; the bins are 2 GeV wide

parameters:
  s: {min: 0, label: signal, unit: events}
  m: {min: 105, max: 155, label: mass of the peak, unit: GeV}
  b: {min: 0, label: background at 100 GeV, unit: events per bin}
  slope: {min: 0, label: decay length of the background, unit: GeV}

define:
  peak: 2 * pdf(normal(m, 2), mass)
  continuum: b * exp(-(mass - 100) / slope)

model:
  count: poisson(s * peak + continuum)

priors:
  s: uniform(0, 200)
  m: uniform(105, 155)
  b: uniform(50, 200)
  slope: uniform(20, 80)

hypotheses:
  background: {fix: {s: 0}}  # m drops out, which makes the test a search

outputs:
  fit: {kind: estimate}
  search: {kind: test, h0: background}
  odds: {kind: compare, hypotheses: [background, full]}
