# yaml-language-server: $schema=study.schema.json
title: The neutron's lifetime, from measurements that disagree
description: >
  A weighted mean of eight measurements, a test of whether they agree, and the mean again with all
  their errors scaled up. Data: Particle Data Group, Review of Particle Physics (S017T). Each sigma
  adds the listed errors in quadrature, taking the larger side of an asymmetric one.

data:
  results: {file: neutron.csv}  # columns: experiment, lifetime, sigma

parameters:
  tau: {label: mean life, unit: s}
  scale: {min: 0, label: scale factor of the errors}

model:
  lifetime: normal(tau, scale * sigma)

hypotheses:
  as_published: {fix: {scale: 1}}

outputs:
  mean: {kind: estimate, of: tau, under: as_published, plot: {by: experiment}}
  agreement: {kind: goodness_of_fit, under: as_published, plot: {x: experiment}}  # the chi-square test
  scaled_mean: {kind: estimate, plot: {by: experiment}}
  range: {kind: interval, of: tau}  # Student's t, since the scale is fitted
