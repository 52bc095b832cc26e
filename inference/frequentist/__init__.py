"""Frequentist inference. Each folder imports only those below it.

studies      power, coverage, ROC and recovery: expectations of a procedure at a truth
intervals    confidence intervals and regions, by inverting tests
procedures   what is done to a batch of data sets: a test, or an estimate
sampling     a statistic's distribution under a null, and the choice of `via`
importance   proposals for far tails
profiles     the profile likelihood of one quantity or two
statistics   test statistics
theory       closed forms and where they hold, without JAX
"""
