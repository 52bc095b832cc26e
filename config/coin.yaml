# yaml-language-server: $schema=study.schema.json
title: A coin under three priors (made-up data)
description: >
  Made-up data: 14 heads in 20 tosses. The same likelihood gives three posteriors, and the evidence
  says which belief predicted the tosses best.

data:
  heads: 14

parameters:
  p: {min: 0, max: 1, label: chance of heads}

model:
  heads: binomial(20, p)

priors:
  p: uniform(0, 1)

hypotheses:
  open_minded: {}
  nearly_fair: {priors: {p: "beta(50, 50)"}}  # quoted, or YAML would cut it at the comma
  jeffreys: {priors: {p: jeffreys}}
  fair: {fix: {p: 0.5}}

outputs:
  belief: {kind: posterior, under: [open_minded, nearly_fair, jeffreys]}
  range: {kind: interval, method: hdi, under: [open_minded, nearly_fair, jeffreys]}
  odds: {kind: compare, hypotheses: [fair, open_minded, nearly_fair]}
