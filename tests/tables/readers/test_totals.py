import numpy as np
import polars as pl
import pytest

from regretless import InputError, read_log


def sales(rows, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "shop": rng.choice(["north", "south"], rows),
        "visits": rng.poisson(3, rows),
        "action": rng.choice(["mail", "none"], rows),
        "reward": rng.lognormal(3, 1, rows).round(2),
    }
    return pl.DataFrame(columns)


def total(table, word="north"):
    sums = table.select(pl.col("visits", "reward").sum().round(2), shop=pl.lit(word, pl.String))
    return sums.with_columns(action=pl.lit("mail")).select(table.columns)


@pytest.mark.parametrize("rows", [8, 3000])
@pytest.mark.parametrize("word", ["Yhteensä", "합계", None, "north"])
def test_a_last_row_of_totals_needs_no_word(rows, word, saved):
    table = pl.concat([sales(rows), total(sales(rows), word)])
    with pytest.raises(InputError, match=f"line {rows + 2}: .* row of totals"):
        read_log(saved(table.write_csv()))
    with pytest.raises(InputError, match=f"row {rows} .* row of totals"):
        read_log(table)


def test_totals_above_the_rows_among_them_or_before_a_note(saved):
    table, note = sales(40), sales(1).select(shop=pl.lit("Source: our books"))
    layouts = {
        2: [total(table), table],
        12: [table[:10], total(table[:10]), table[10:], total(table[10:])],
        42: [table, total(table), note],
    }
    for line, parts in layouts.items():
        with pytest.raises(InputError, match=f"line {line}: .* row of totals"):
            read_log(saved(pl.concat(parts, how="diagonal").write_csv()))


def test_a_total_of_one_column_of_rounded_money(saved):
    amounts = np.random.default_rng(0).uniform(100, 900, 30)
    rows = [f'{"ab"[n % 2]},"${amount:,.0f}"' for n, amount in enumerate(amounts)]
    with pytest.raises(InputError, match="row of totals"):
        read_log(
            saved("\n".join(["action,reward", *rows, f'Σ,"${amounts.sum():,.0f}"'])), decimal="."
        )


@pytest.mark.parametrize(
    "rewards",
    [[1, 2, 3], [1, 1, 1, 3], [0] * 50, [1, 1, *2 ** np.arange(1, 30)], 2 ** np.arange(30)],
)
def test_a_sum_by_luck_or_by_doubling_is_a_decision(rewards):
    assert len(read_log({"reward": rewards})) == len(rewards)


@pytest.mark.slow
def test_sound_tables_are_hardly_ever_refused():
    refused = 0
    for seed in range(4000):
        try:
            read_log(sales(5 + seed % 100, seed))
        except InputError:
            refused += 1
    assert refused <= 2
