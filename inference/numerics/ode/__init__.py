"""Solvers of differential equations for many *lanes* at once, which lie along the last axis of every array.

Each takes `rates(t, y)`, from (lanes) and (states, lanes) to (states, lanes); the `initial` states; `times`,
(1 + intervals, lanes), in order; and `jumps`, (intervals, states, lanes), to add at the end of each interval.
It returns the states at those ends, before their jumps, and NaN in a lane that it could not solve.
All have forward derivatives of any order, in the times too. JAX takes those of `linear`. `adaptive`
compiles sooner by carrying them itself, in *jets*: arrays with a first axis of a value and its derivatives.
"""
