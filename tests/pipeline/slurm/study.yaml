title: A sweep and a sharded test
data: {n_on: 12, n_off: 40, alpha: 0.15}
parameters:
  s: {min: 0}
  b: {min: 0}
model:
  n_on: poisson(s + b)
  n_off: poisson(b / alpha)
outputs:
  fit:
    kind: estimate
    sweep: {data.n_on: {from: 10, to: 29, steps: 20}}
  discovery: {kind: test, h0: {s: 0}, via: toys, toys: 1000000}
