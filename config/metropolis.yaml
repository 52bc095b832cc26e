# yaml-language-server: $schema=study.schema.json
title: Metropolis steps that are too small, too large and right (made-up data)
description: >
  Made-up data whose posterior is normal, with mean 5 and standard deviation 0.5. Small steps are
  nearly all accepted but go nowhere, and large ones are nearly all refused. All three chains get
  there in the end: compare their acceptance, their effective sample sizes and their traces.

data:
  x: [4.2, 5.9, 4.6, 5.3]

parameters:
  mu:

model:
  x: normal(mu, 1)

priors:
  mu: flat

outputs:  # the same number of draws for each
  too_small: {kind: posterior, via: metropolis, proposal: {mu: "normal(mu, 0.15)"}, chains: 16, draws: 20000}
  too_large: {kind: posterior, via: metropolis, proposal: {mu: "normal(mu, 25)"}, chains: 16, draws: 20000}
  right: {kind: posterior, via: metropolis, proposal: {mu: "normal(mu, 1.2)"}, chains: 16, draws: 20000}
