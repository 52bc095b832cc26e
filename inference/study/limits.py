"""How large a study may be: far above real use, and checked before the work that each limit bounds."""

MAX_FILE_BYTES = 5_000_000
MAX_NESTING = 32
MAX_KEYS = 20_000
MAX_ALIASED_VALUES = 200_000
MAX_EXTENDS = 20
MAX_EXTENDED_FILES = 500
MAX_DEFINITION_DEPTH = 200
MAX_POINTS = 100_000
MAX_GRID = 100_000
MAX_ELEMENTS = 1_000_000
MAX_ALL_ELEMENTS = 3_000_000
MAX_BINS = 1_000_000
# Shape variations at both ends, by the most samples of a channel, by all bins.
MAX_TEMPLATE_VALUES = 50_000_000
MAX_PLANNED_ROWS = 50_000_000
MAX_DERIVED_VALUES = 200_000_000
# With definitions and intermediate results: the above, and two operands of the largest size.
MAX_HELD_VALUES = 300_000_000
# Large files need large formulas, so each value read from one raises that limit.
HELD_PER_VALUE_READ = 10
MAX_TOYS = 10**12
# Past this many problems, the rest wait for the next attempt.
MAX_PROBLEMS = 100
