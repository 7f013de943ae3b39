"""The stated limits on the size of a problem. Past them, a verb refuses before it allocates anything."""

from ..errors import InputError

MOST_ROWS = 50_000_000
MOST_VALUES = 500_000_000
MOST_VARIABLES = 2_000
MOST_LABELS = 24
MOST_WINDOW_VALUES = 2_000_000_000
MOST_LAGGED_VALUES = 10_000
DRAWN_VALUES = 2**26
MOST_LAGS = 100_000
MOST_RESPONSE_VALUES = 20_000_000

WORKING_COPIES = 4
RESPONSE_DRAWS = 200


def check_record_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_VALUES:
        raise InputError(
            f"{rows:,} rows of {columns:,} variables would need about {memory(8 * WORKING_COPIES * rows * columns)}. "
            f"The limit is {MOST_ROWS:,} rows and {MOST_VALUES:,} values. Use a part of the record, or a coarser step."
        )


def check_variables(variables: int) -> None:
    if variables > MOST_VARIABLES:
        raise InputError(
            f"{variables:,} variables would need about {memory(8 * RESPONSE_DRAWS * variables**2)} for each lag. "
            f"The limit is {MOST_VARIABLES:,} variables. Select or average some, and check that time runs down "
            "the rows."
        )


def check_window_size(rows: int, lags: int, variables: int) -> None:
    if (values := rows * lags * variables) > MOST_WINDOW_VALUES:
        raise InputError(
            f"{rows:,} windows of {variables:,} variables with lags={lags} would need about {memory(16 * values)}. "
            f"The limit is {MOST_WINDOW_VALUES:,} values. Use fewer rows, variables or lags."
        )


def check_lagged_values(lags: int, variables: int) -> None:
    if (values := lags * variables) > MOST_LAGGED_VALUES:
        raise InputError(
            f"{variables:,} variables with lags={lags} are {values:,} lagged values, which would need about "
            f"{memory(64 * values**2)}. The limit is {MOST_LAGGED_VALUES:,}: use fewer variables or lags."
        )


def most_draws(steps: int, variables: int) -> int:
    """How many draws of a response there is room for. The largest response has enough for a standard error."""
    return max(DRAWN_VALUES // ((steps + 1) * variables**2), 6)


def longest_horizon(variables: int) -> int:
    """The most steps that a response of every variable to every other may have."""
    return min(MOST_LAGS, MOST_RESPONSE_VALUES // variables**2)


def check_response_size(steps: int, variables: int) -> None:
    check_variables(variables)
    if steps > longest_horizon(variables):
        raise InputError(
            f"A horizon of {steps:,} steps would need about {memory(8 * RESPONSE_DRAWS * steps * variables**2)}. "
            f"The limit for {variables:,} variables is {longest_horizon(variables):,} steps. Use a shorter horizon."
        )


def memory(size: float) -> str:
    return f"{size / 1e9:,.1f} GB of memory"
