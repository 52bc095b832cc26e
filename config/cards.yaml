# yaml-language-server: $schema=study.schema.json
title: Card guessing, with power and ROC (made-up data)
description: >
  Made-up data: someone names the suit of 9 cards in 20, where chance gives 5. Is that a gift, and
  how often would so short a trial reveal a real one?

data:
  hits: 9

parameters:
  p: {min: 0.25, max: 1, label: chance of a hit}  # nobody does worse than guessing

model:
  hits: binomial(20, p)

outputs:
  gift: {kind: test, h0: {p: 0.25}, statistic: hits, threshold: 8}  # rejects above 8 hits
  reach: {kind: power, test: gift, truth: {p: {from: 0.25, to: 0.8, steps: 12}}}
  trade_off: {kind: roc, test: gift, truth: {p: 0.5}}  # every threshold at once
