# yaml-language-server: $schema=study.schema.json
title: Are radioactive decays a Poisson process?
description: >
  Rutherford and Geiger counted alpha particles in 2,608 intervals of 7.5 s. The data are how many
  intervals had 0, 1, 2, ... particles, with 11 and more pooled.
  Data: Rutherford and Geiger, Phil. Mag. (6) 20 (1910) 698.

data:
  intervals: [57, 203, 383, 525, 532, 408, 273, 139, 45, 27, 10, 6]
  edges: [-0.5, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5, 10.5, inf]

parameters:
  mu: {min: 0, label: mean count, unit: per interval}

define:
  per_second: mu / 7.5

model:
  intervals: multinomial(2608, binned(poisson(mu), edges))

outputs:
  fit: {kind: estimate, of: [mu, per_second], plot: {labels: {x: decays in 7.5 s, y: intervals}}}
  poisson: {kind: goodness_of_fit, statistic: pearson, plot: {labels: {x: decays in 7.5 s}}}
