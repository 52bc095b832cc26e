# yaml-language-server: $schema=study.schema.json
title: How many patients does a trial need? (planned data)
description: >
  Planned data: two arms of n patients, to be compared by a t test. How large must n be to find a
  difference of half a standard deviation four times in five?

data:
  n: 40
  control: {planned: n}
  treated: {planned: n}

parameters:
  mu: {label: mean of the controls}
  delta: {label: effect of the treatment}
  sigma: {min: 0, label: spread between patients}

model:
  control: normal(mu, sigma)
  treated: normal(mu + delta, sigma)

outputs:
  t_test: {kind: test, h0: {delta: 0}}  # with no data yet, it only serves the outputs below
  patients:
    kind: power
    test: t_test
    truth: {mu: 0, delta: 0.5, sigma: 1}
    solve: {for: data.n, power: 0.8, between: [10, 200]}
    plot: {labels: {x: patients in each arm}}
  reach: {kind: power, test: t_test, truth: {mu: 0, delta: {from: 0, to: 1, steps: 11}, sigma: 1}}
  precision: {kind: fisher, of: delta, truth: {mu: 0, delta: 0.5, sigma: 1}}
