# The default solver for scheduling is slow on many jobs, and the default rate limit idles for a second.
scheduler: greedy
max-jobs-per-timespan: 1000000/0s
