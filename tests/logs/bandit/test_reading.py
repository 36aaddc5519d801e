import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.logs.bandit import reading

CB = "2:1.5:0.25 'tag |user age:30 |a:2 x y:-.5e1\n\n| unlabelled\n1:-2:1 |user age:4\n"
ADF = "shared |u day\n| a\n0:-1:0.5 | b:2\n\n| a\n| c\n\n0:3:0.2 | c\n| a\n| b\n"
SIX = "2:0.1 3:0.2 4:0.3 5:0.15 6:0.25 1:1.0"
R6A = f"1241200000 22 1 |user {SIX} |21 {SIX} |22 {SIX.replace('0.2 ', '0.7 ')}\n"
R6B = "1317600000 id-7 0 |user 1 136 42 |id-6 |id-7 |id-8\n"
EVENT = {"_label_cost": -1, "_label_probability": 0.5, "_label_Action": 2, "_labelIndex": 1}
JSON = json.dumps(EVENT | {"c": {"u": {"day": 1}, "_multi": [{"a": True}, {"b": 2}]}}) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
        return rl.read_bandit_log(tmp_path / "log", **options)

    return read


def row(text):
    return rl.read_offer(text)["context"]


def same(one, other):
    return one.shape == other.shape and abs(one - other).max() < 1e-12


def meaning(log):
    """What a log says, whichever way it stores it."""
    places = np.arange(log.sizes.sum())
    items = places % log.items if log.offered is None else log.offered
    features = None if log.features is None else log.features[items]
    rows = [
        None if m is None else (m @ np.sin(np.arange(m.shape[1]))).tolist()
        for m in (features, log.contexts)
    ]
    names = log.names and [log.names[item] for item in items]
    return (
        *(a.tolist() for a in (log.rewards, log.chosen, log.propensities, log.sizes)),
        names,
        rows,
    )


def test_costs_become_rewards_and_actions_count_from_one(read):
    log = read(CB)
    assert (log.rewards.tolist(), log.chosen.tolist()) == ([-1.5, 2], [1, 0])
    assert (log.propensities.tolist(), log.names, log.unlabelled) == ([0.25, 1], [1, 2], 1)
    assert same(log.contexts[[0]], 30 * row("|user age") + 2 * row("|a x") - 10 * row("|a y"))
    assert read(CB, actions=5).sizes.tolist() == [5, 5]


def test_a_label_that_lists_actions_offers_only_those(read):
    log = read("4 2:1:0.5 | a\n3:0:0.25 | b\n")
    assert [log.names[item] for item in log.offered] == [2, 4, 1, 2, 3, 4]
    assert (log.chosen.tolist(), log.sizes.tolist()) == ([0, 2], [2, 4])


def test_in_a_multiline_event_the_labelled_line_was_chosen(read):
    log = read(ADF)
    assert (log.rewards.tolist(), log.chosen.tolist(), log.sizes.tolist()) == (
        [1, -3],
        [1, 0],
        [2, 3],
    )
    assert same(log.features[[1]], 2 * row("| b")) and same(log.contexts[[0]], row("|u day"))
    assert (log.contexts[[1]].nnz, log.unlabelled) == (0, 1)


def test_json_and_text_give_the_same_columns(read):
    assert meaning(read(JSON)) == meaning(read(ADF.partition("\n\n")[0]))
    event = {"n": {"k": "v w", "x": [1.5, 0, 2]}, "_text": "p q", "_tag": "t", "no": False}
    assert same(row(json.dumps(event, indent=1)), row("|n k:v_w |x :1.5 :0 :2 | p q"))
    single = read(json.dumps({"_label": {"Action": 3, "Cost": 2, "Probability": 0.5}, "f": 1}))
    assert (single.chosen[0], single.rewards[0], single.names) == (2, -2, [1, 2, 3])
    assert read(JSON.replace('Index": 1', 'Index": 1.0')).chosen[0] == 1
    assert read(JSON + JSON.replace("{", '{"_skipLearn": true, ', 1)).unlabelled == 1


def test_yahoo_features_go_by_index_and_propensities_by_the_pool(read):
    six, flags = read(R6A), read(R6B + "1317600001 id-9 1 |user 1 |id-9 |id-7\n")
    assert six.contexts.tolist() == [[1, 0.1, 0.2, 0.3, 0.15, 0.25]]
    assert (six.names, six.chosen[0], six.features[1, 2], six.propensities[0]) == (
        [21, 22],
        1,
        0.7,
        0.5,
    )
    assert flags.contexts[[0]].indices.tolist() == [0, 41, 135]
    assert [flags.names[item] for item in flags.offered] == ["id-6", "id-7", "id-8", "id-9", "id-7"]
    assert (flags.rewards.tolist(), flags.propensities.tolist()) == ([0, 1], [1 / 3, 1 / 2])


@pytest.mark.parametrize("text", [CB, "3 1:1:1 | a\n" + CB * 3, ADF + "\n", JSON, R6A, R6B])
def test_line_ends_packing_and_blocks_change_nothing(read, text, tmp_path, monkeypatch):
    expected = meaning(read(text * 6))
    for variant in (
        text.replace("\n", "\r\n") * 6,
        "\ufeff" + text * 6,
        "\n" + (text * 6).rstrip(),
    ):
        assert meaning(read(variant)) == expected
    (tmp_path / "days").mkdir()
    for day in (1, 2, 10):
        (tmp_path / f"days/{day}.gz").write_bytes(gzip.compress(text.encode() * 2))
    assert meaning(rl.read_bandit_log(tmp_path / "days")) == expected
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 37)
    assert meaning(read(text * 6)) == expected


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ("1:0:0.5 | a\n", "0:1:0.5 | a", "count from 1"),
        ("1:0:0.5 | a\n", "99999:1:0.5 | a", "beyond"),
        ("1:0:0.5 | a\n", "1:1:0 | a", "probability outside"),
        ("1:0:0.5 | a\n", "1:1:50 | a", "probability outside"),
        ("1:0:0.5 | a\n", "1:1 | a", "no probability"),
        ("1:0:0.5 | a\n", "1:nan:0.5 | a", "'1:nan:0.5' is not a label"),
        ("1:0:0.5 | a\n", "1:1:0,5 | a", "not a label"),
        ("1:0:0.5 | a\n", "1:1:0.5 2:1:0.5 | a", "second label"),
        ("1:0:0.5 | a\n", "1:1:0.5| a", "makes it a tag"),
        ("1:0:0.5 | a\n", "1:1:0.5 a b", "not a label"),
        ("1:0:0.5 | a\n", "1:1:0.5", "no \\|"),
        ("1:0:0.5 | a\n", "1:1:0.5 | a\r1:1:0.5 | b", "control character"),
        *(
            ("1:0:0.5 | a\n", f"1:1:0.5 | {{b}} x:{value}", f"'x:{value}' has no finite")
            for value in ("NaN", "-inf", "Infinity", "1e999", "1,5", "", "1.2.3")
        ),
        ("shared | s\n0:1:0.5 | a\n", "0:1:0.5 | b", "second label"),
        ("shared | s\n0:1:0.5 | a\n", "shared | t", "must open"),
        ("0:1:0.5 | a\n| b\n\n", "shared | t\n\n| a\n| b", "no action follows"),
        (JSON, JSON[:50], "not one JSON object"),
        (JSON, JSON.replace('Index": 1', 'Index": 2'), "_labelIndex"),
        (JSON, JSON.replace("0.5", "0"), "probability outside"),
        (JSON, JSON.replace("-1", "null"), "cost is None"),
        (JSON, JSON.replace('"day": 1', '"day": NaN'), "not finite"),
        (JSON, JSON.replace("{", '{"pdrop": 1, ', 1), "pdrop"),
        (R6A, R6A.replace(" 22 ", " 23 ", 1), "not among"),
        (R6A, R6A.replace(f"|21 {SIX}", "|21 7:1.0"), "'7:1.0' is not a feature"),
        (R6A, R6A[:-7], "lacks some"),
        (R6B, R6B.replace(" 0 ", " 2 "), "click of 0 or 1"),
        (R6B, R6B.replace("136", "137"), "'137' is not a feature"),
        (R6B, R6B.replace("id-8", "8"), "article's id"),
    ],
)
def test_a_malformed_line_is_named_or_on_request_counted(read, monkeypatch, good, bad, words):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 500)
    start = (good + "\n") * 60 + good
    with pytest.raises(rl.InputError, match=f"log, line {start.count(chr(10)) + 1}: .*{words}"):
        read(start + bad)
    log = read(start + bad, skip_malformed=True)
    assert (log.malformed, len(log)) == (1, 60 if "shared" in good else 61)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "empty"), (b"| a\n", "no labelled"), (CB.encode("utf-16"), "not UTF-8")],
)
def test_a_file_that_is_no_log_is_refused(read, content, words):
    with pytest.raises(rl.InputError, match=words):
        read(content)


@given(
    st.floats(-1e50, 1e50).filter(lambda x: abs(x) > 1e-200),
    st.sampled_from(["{!r}", "{:+.25f}", "{:E}"]),
)
def test_numbers_are_read_as_python_reads_them(value, form):
    text = form.format(value)
    assert row(f"| x:{text}").sum() == pytest.approx(float(text), rel=1e-15, abs=0)


@given(st.sampled_from([CB, ADF, JSON, R6A, R6B]), st.data())
def test_damage_never_gives_another_kind_of_error(tmp_path_factory, text, data):
    path, content = tmp_path_factory.mktemp("damaged") / "log", bytearray(text.encode() * 2)
    for _ in range(3):
        place = data.draw(st.integers(0, len(content) - 1))
        content[place : place + data.draw(st.integers(0, 9))] = bytes(
            [data.draw(st.sampled_from(b' |:\n\r0e-{"\xff'))]
        )
    path.write_bytes(content)
    try:
        log = rl.read_bandit_log(path)
    except rl.InputError as error:
        assert str(path) in str(error)
    else:
        assert (log.chosen < log.sizes).all() and np.isfinite(log.rewards).all()


@pytest.mark.parametrize(
    ("name", "sizes", "chosen", "rewards", "unlabelled"),
    [
        (
            "cb_explore_cover.dat",
            [2] * 8,
            [0, 1, 1, 0, 1, 0, 0, 1],
            [0, -1, 0, -2, 0, 0, -1, -1],
            0,
        ),
        ("cb_eval", [2] * 8, [0, 1] * 4, [0, -1] * 4, 0),
        ("cb_multi_cost.dat", [4] * 5, [0, 1, 2, 3, 1], [-1, -2, -3, -4, -2], 0),
        ("cb_test.ldf", [3, 2], [0, 1], [-1, 0], 1),
        ("cb_test_nonewline.ldf", [3, 2], [0, 1], [-1, 0], 1),
        ("cb_test_small.ldf", [3, 2] * 2, [0, 1] * 2, [-1, 0] * 2, 2),
        ("cb_test_medium.ldf", [3, 2] * 5, [0, 1] * 5, [-1, 0] * 5, 5),
        ("cb_adf_sm.data", [3, 3, 3, 4], [0] * 4, [-1.5, -1.5, 1.5, 2], 0),
        ("cb_simple.json", [2], [1], [1], 0),
        ("cb_simple_pdrop.json", [2], [1], [1], 0),
    ],
)
def test_vowpal_wabbits_own_files(public_data, name, sizes, chosen, rewards, unlabelled):
    log = rl.read_bandit_log(public_data / "vw" / name)
    assert (log.sizes.tolist(), log.chosen.tolist(), log.rewards.tolist()) == (
        sizes,
        chosen,
        rewards,
    )
    assert log.unlabelled == unlabelled
    assert log.weights == (pytest.approx([10]) if "pdrop" in name else None)


def test_the_decision_service_log(public_data):
    path = public_data / "vw/dsjson_cb.json"
    log, events = rl.read_bandit_log(path), list(map(json.loads, path.read_text().splitlines()))
    assert log.chosen.tolist() == [event["a"][0] - 1 for event in events]
    assert (len(log), log.rewards.sum(), (log.propensities > 0.8).sum()) == (23, 12, 20)
