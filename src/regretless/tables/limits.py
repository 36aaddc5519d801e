"""The sizes past which a table is refused."""

MOST_COLUMNS = 10_000
MOST_TITLE_ROWS = 199  # above the header
MOST_ACTIONS = 10_000
MOST_ALLOWED_CELLS = 2_000_000_000  # rows × actions, a byte each
MOST_SHEET_CELLS = 50_000_000
LARGEST_REWARD = 1e100  # sums of squared returns must stay finite
MOST_TRAJECTORY_VALUES = 500_000_000  # in a Minari or HDF5 data set
