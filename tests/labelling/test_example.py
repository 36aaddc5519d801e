import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_cheaper_labels_buy_more_of_them_and_a_lower_error():
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/stop_labelling.py"))["main"]
    dear, middling, cheap = main(seed=1)
    assert dear[0] < middling[0] < cheap[0] < 500 and dear[1] > middling[1] > cheap[1] < 0.07
