import pandas as pd
import polars as pl
import pytest

from regretless.logs import as_frame


@pytest.mark.parametrize("texts", [["é", None, "", "07"], [None] * 4])
@pytest.mark.parametrize("dtype", ["string[pyarrow]", "string[python]", object])
def test_pandas_text_is_the_same_however_it_is_stored(dtype, texts):
    half = pd.DataFrame({"plan": pd.Series(texts, dtype=dtype)})
    frame = as_frame(pd.concat([half, half])[1:])
    assert frame.schema == {"plan": pl.String}
    assert frame["plan"].to_list() == (texts * 2)[1:]
