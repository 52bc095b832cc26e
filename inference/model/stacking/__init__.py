"""Like lines and like terms as arrays, so that a compiled program grows with their kinds, not their number.

`kinds` says which trees are alike, `merge` makes one tree of them, and `stack` applies that to a program.
Only kernels run the stacked program. Names, messages and toys come from the one that the study wrote.
"""
