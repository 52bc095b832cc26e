# yaml-language-server: $schema=study.schema.json
title: A template fit, with impacts and an excluded range of masses (simulated data)
description: >
  Simulated data: background alone, with 1.1 times the nominal top counts, which a control region measures.
  Which masses of a resonance are excluded, and which systematic uncertainties matter most?

data:
  mass: 600  # of the resonance, in GeV
  edges: linspace(200, 1000, 9)
  n_sr: [377, 199, 104, 66, 36, 18, 22, 5]
  n_cr: 1047
  top: [300, 154, 79.1, 40.6, 20.8, 10.7, 5.5, 2.8]
  top_error: [5.5, 3.9, 2.8, 2, 1.4, 1, 0.7, 0.5]
  top_jes_down: [306, 154, 77.5, 39, 19.6, 9.8, 5, 2.5]
  top_jes_up: [294, 154, 80.7, 42.2, 22, 11.6, 6.1, 3.1]
  diboson: [40, 28.7, 20.5, 14.7, 10.5, 7.6, 5.4, 3.9]
  signal: 40 * (600 / mass)^4 * binned(normal(mass, 0.1 * mass), edges)

parameters:
  mu: {min: 0, label: signal strength}
  k_top: {min: 0, label: top normalisation}

channels:
  SR:
    observed: n_sr
    samples:
      signal: {nominal: signal, times: mu, norm: {lumi: [0.98, 1.02]}}
      top: {nominal: top, times: k_top, stat_error: top_error, shape: {jes: [top_jes_down, top_jes_up]}}
      diboson: {nominal: diboson, norm: {lumi: [0.98, 1.02], diboson_rate: [0.8, 1.2]}}
  CR:
    observed: n_cr
    samples:
      top: {nominal: 900, times: k_top, norm: {extrapolation: [0.95, 1.05]}}
      diboson: {nominal: 20, norm: {lumi: [0.98, 1.02], diboson_rate: [0.8, 1.2]}}

outputs:
  fit: {kind: estimate, under: {mu: 0}, plot: {log: [y], labels: {x: mass (GeV)}}}
  table: {kind: yields, under: {mu: 0}, plot: {labels: {x: mass (GeV)}}}
  ranking: {kind: impacts, of: mu, asimov: {mu: 1}, groups: {simulation: ["staterror*"]}}
  limit:
    kind: interval
    of: mu
    method: cls
    via: asymptotic  # leave this out for toys
    sweep: {data.mass: {from: 400, to: 900, steps: 11}}
    plot: {labels: {x: mass of the resonance (GeV)}}
