# yaml-language-server: $schema=study.schema.json
title: Eight schools, a hierarchical model
description: >
  Eight schools each measured the effect of coaching on test scores. Each school's true effect is
  drawn from a common distribution, so the schools inform one another.
  Data: Rubin, J. Educ. Statist. 6 (1981) 377, rounded as in Gelman et al., Bayesian Data Analysis.

data:
  trials:
    table:
      school: [A, B, C, D, E, F, G, H]
      gain (points): [28, 8, -3, 7, -1, 1, 18, 12]
      sigma (points): [15, 10, 16, 11, 9, 11, 10, 18]

parameters:
  mu: {label: mean effect, unit: points}
  tau: {min: 0, label: spread between schools, unit: points}
  theta: {index: school, label: effect, unit: points}

model:
  theta: normal(mu, tau)  # a parameter with a line here is latent
  gain: normal(theta[school], sigma)

priors:
  mu: normal(0, 5)
  tau: half_cauchy(5)

outputs:
  belief: {kind: posterior, of: [mu, tau, theta]}
  check: {kind: predictive, statistics: {best_school: max(gain), spread: sd(gain)}}
