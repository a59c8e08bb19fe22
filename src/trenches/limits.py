"""Every stated limit. `docs/limits.md` lists them for users."""

LINE_BYTES = 16 * 2**20
COLUMNS = 20_000
JSON_LEVELS = 32
# For a column's name and a namespace's shown name, which every feature's name repeats.
NAME_BYTES = 512
CROSSES = 10_000
VARIANTS = 256
SHARED_VALUE_VARIANTS = 64
SLICINGS = 64
ROWS_IN_QUERY = 1_000_000
FEATURES_IN_ROW = 1_000_000

REQUEST_BYTES = 8 * 2**20
ROWS_IN_REQUEST = 10_000
FEATURES_IN_REQUEST = 4_000_000
MERGED_BYTES = 2**28
"""A request's context, times its rows."""
ID_CHARACTERS = 256
COLUMNS_IN_GAUGES = 200

# How long a failing request to a store is retried, and how long Kafka may stay silent.
STORE_SECONDS = 20
KAFKA_SECONDS = 20

# Together these keep n, a sum of (weight * value) squared, far inside a float64.
VALUE = 1e30
WEIGHT = 1e12

# Many rows with a value this large stop a run.
HUGE_NUMBER = 1e3
# These only cause a warning.
HUGE_WEIGHT = 100
MANY_KEYS = 2_000

# No check on the data concludes anything from fewer.
FEWEST_ROWS = 1000
# Rows of counts are shuffled so many at a time.
COUNTS_SHUFFLED = 2**18

# Past these, the slices with the least weight are merged into one.
SLICES = 2_000
HOURS = 10_000
# With more variants, confidence intervals are only against the first.
VARIANTS_IN_PAIRS = 32
# Summed over all variants. Further slices use the overall curve.
CALIBRATED_SLICES = 20_000
# The rows of groups are kept in 256 parts. One part at a time is in memory.
GROUP_PART_BYTES = 2**30
# Past so many cells or features, importance is measured on a random sample of the rows.
IMPORTANCE_CELLS = 2**26
STAGES = 32
EXPLORED_RANKS = 4_000_000
"""The ads in an auction times the ranks that are drawn."""
