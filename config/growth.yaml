# yaml-language-server: $schema=study.schema.json
title: Do boys grow faster? A mixed model, and a sample size from a pilot
description: >
  A distance in the skull of 27 children, each measured at four ages. Taken as a pilot: how many children
  would show, nine times in ten, that girls grow more slowly by 0.6 mm a year?
  Data: Potthoff and Roy, Biometrika 51 (1964) 313.

data:
  visits: {file: growth.csv}  # columns: child, sex, age, distance

parameters:
  b: {terms: sex * age + (1 | child)}
  sigma: {min: 0, label: scatter about a child's line, unit: mm}

model:
  distance: normal(linear(b), sigma)

outputs:
  fit: {kind: estimate, method: reml, plot: {x: age, by: sex}}
  slopes: {kind: test, h0: {drop: "sex:age"}}
  quick: {kind: test, h0: {drop: "sex:age"}, via: asymptotic}
  children:
    kind: power
    test: quick  # with `slopes`, toys calibrate the test at each size too, which takes longer
    truth: {"b[sex=girl:age]": -0.6}
    others: fit  # the variances stay at the pilot's estimates
    solve: {for: groups.child, power: 0.9, between: [8, 20]}
    plot: {labels: {x: children}}
