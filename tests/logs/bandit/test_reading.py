import gzip
import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl

CB = "2:1.5:0.25 'tag |user age:30 |a:2 x y:-.5e1\n\n| unlabelled\n1:-2:1 |user age:4\n"
ADF = "shared |u day\n| a\n0:-1:0.5 | b:2\n\n| a\n| c\n\n0:3:0.2 | c\n| a\n| b\n"
SIX = "2:0.1 3:0.2 4:0.3 5:0.15 6:0.25 1:1.0"
R6A = f"1241200000 22 1 |user {SIX} |21 {SIX} |22 {SIX.replace('0.2 ', '0.7 ')}\n"
R6B = "1317600000 id-7 0 |user 1 136 42 |id-6 |id-7 |id-8\n"
EVENT = {"_label_cost": -1, "_label_probability": 0.5, "_label_Action": 2, "_labelIndex": 1}
JSON = json.dumps(EVENT | {"c": {"u": {"day": 1}, "_multi": [{"a": True}, {"b": 2}]}}) + "\n"
CA = "ca 18.5:-1:0.04 |u warm\nca pdf 0:1:1 | a\nca -2e1:3:0.5 chosen_action 4 |u cold:2\n"
CCB = (
    "ccb shared |u day\nccb action | a\nccb action | b\nccb action | c\n"
    "ccb slot 2:-1:0.5,0:0.3,1:0.2 |s top\nccb slot 0:0:0.25,1:0.75 |\nccb slot |\n\n"
)
ONE_SLOT = "ccb shared |\nccb action | a\nccb action | b\nccb slot 0:1:0.5 |\n"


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
    if log.amounts is not None:
        log = replace(log, amounts=None, chosen=0 * log.amounts, names=[0])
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


@pytest.mark.parametrize(
    ("line", "plain"),
    [
        ("visit:7\t2:1:0.5 | a", "2:1:0.5 | a"),
        ("2:1:0.5\t| a", "2:1:0.5 | a"),
        ("2:1:0.5 tag| a", "2:1:0.5 | a"),
        ("2:1:0.5 ", "2:1:0.5 |"),
        ("2:1:1.0000001 | a", "2:1:1 | a"),
        ("1:3:0 2:1:0.5 | a", "1 2:1:0.5 | a"),
        ("2 2:1:0.5 | a\n1 2:1:0.5 | a", "2:1:0.5 | a\n2:1:0.5 | a"),  # --cb_eval
        ("2:1:0.5 | p:/home q:-x r:#1 s\x01t", "2:1:0.5 | p=/home q=-x r=#1 s\x01t"),
        ("shared | u\nsport:-1:0.5 | s\nnews | n", "shared | u\n0:-1:0.5 | s\n| n"),
        ("0:2 | s\n0:2:0 | t\n0:-1:0.5 | n", "| s\n| t\n0:-1:0.5 | n"),
        ("| n\n2:-1:0.5 | s\n\n1:0:1 | s\n\n" * 5, "| n\n0:-1:0.5 | s\n\n0:0:1 | s\n\n" * 5),
        ("| n\n71:-1:0.5 | s\n\n9:0:1 | s\n\n" * 5, "| n\n0:-1:0.5 | s\n\n0:0:1 | s\n\n" * 5),
        ('{"_label": "2:1:0.5", "n": {"a": 1}, "n": {"b": [null, 2]}}', "2:1:0.5 |n a |b :2"),
        ('{"_label": "2:1:0.5", "c": {"x": 1}, "a": 2}', "2:1:0.5 |c x | a:2"),
        ('[{"Partition": 0}]\n' + JSON + '{"RewardValue": 1, "EventId": "z"}\n', JSON),
        (JSON.replace("{", '{"pdrop": null, ', 1), JSON),
        (JSON + '{"_label_cost": 0, "a": [], "c": {"_multi": []}}', JSON),
    ],
)
def test_each_form_that_vowpal_wabbit_reads_means_what_it_does_there(read, line, plain):
    assert meaning(read(line)) == meaning(read(plain))


@pytest.mark.parametrize("envelope", [{"o": [{"v": 1}]}, {"a": [2, 1]}, {"EventId": "e"}, {}])
def test_the_envelope_of_dsjson_gives_no_features(read, envelope):
    event = {"_label_cost": -1, "_label_probability": 0.5, "_label_Action": 2, "c": {"u": {"x": 3}}}
    assert meaning(read(json.dumps(event | envelope))) == meaning(read("2:-1:0.5 |u x:3"))


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("slates shared 1 | u\nslates action 0 | a\nslates slot 0:1 | s\n", "slates"),
        ('{"c": {"_multi": [{"_slot_id": 0}], "_slots": [{}]}}', "slates"),
        (JSON.replace('"a": true', '"__aid": 7'), "__aid"),
        ("-1 | a\n1 | b\n", "supervised"),
        ('{"_label": 1, "a": 2}', "supervised"),
        ("1:0.5 2:1 | a\n", "cost-sensitive"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(read, text, name, skip):
    with pytest.raises(rl.InputError, match=name) as refusal:
        read(text, skip_malformed=skip)
    assert "skip_malformed" not in str(refusal.value)


def test_a_continuous_action_has_an_amount_and_a_density(read):
    log = read(CA + "ca 0.1:0:25 |\n")
    assert (log.amounts.tolist(), log.rewards.tolist()) == ([18.5, -20, 0.1], [1, -3, 0])
    assert (log.propensities.tolist(), log.unlabelled) == ([0.04, 0.5, 25], 1)
    label = {"action": 18.5, "cost": -1, "pdf_value": 0.04}
    twin = read(json.dumps({"_label_ca": label, "c": {"u": {"warm": 1}}}))
    assert (twin.amounts[0], twin.propensities[0]) == (18.5, 0.04)
    assert same(twin.contexts, log.contexts[[0]]) and same(twin.contexts, row("|u warm"))


def test_a_list_is_a_round_for_each_slot_that_has_an_outcome(read):
    log = read(CCB + ONE_SLOT)
    assert (log.slots.tolist(), log.opens.tolist()) == ([0, 1, 0], [True, False, True])
    assert (log.chosen.tolist(), log.sizes.tolist()) == ([2, 0, 0], [3, 3, 2])
    assert log.propensities == pytest.approx([0.5, 0.7 * 0.25, 0.5])
    outcomes = [
        {"_label_cost": -1, "_a": [2, 0, 1], "_p": [0.5, 0.3, 0.2]},
        {"_label_cost": 0, "_a": [0, 1], "_p": [0.25, 0.75]},
    ]
    body = {"u": {"day": 1}, "_multi": [{"a": 1}, {"b": 1}, {"c": 1}]}
    dsjson = {"c": body | {"_slots": [{}, {}, {}]}, "_outcomes": outcomes}
    for event in (dsjson, body | {"_slots": outcomes}):
        assert meaning(read(json.dumps(event))) == meaning(read(CCB))


@pytest.mark.parametrize("listed", [True, False])
def test_the_propensities_of_slots_weigh_each_item_in_each_slot_as_one(read, listed):
    """Every list of three from four items, drawn in proportion to the weights of those left."""
    weights, events, chances = np.array([5, 3, 1, 1] if listed else [1] * 4), [], []
    for shown in permutations(range(4), 3):
        left, chance, lines = list(range(4)), 1.0, ["ccb action | a"] * 4
        for item in shown:
            shares = dict(zip(left, weights[left] / weights[left].sum(), strict=True))
            left.remove(item)
            others = "".join(f",{other}:{shares[other]}" for other in left) * listed
            lines.append(f"ccb slot {item}:0:{shares[item]}{others} |")
            chance *= shares[item]
        events.append("\n".join(lines))
        chances += [chance] * 3
    log, means = read("\n\n".join(events)), np.zeros((4, 3))
    np.add.at(means, (log.chosen, log.slots), chances / log.propensities)
    np.testing.assert_allclose(means, 1)


def test_an_article_without_its_numbers_stays_on_offer(read):
    for block in ("|21 7:1.000000", "|21"):
        log = read(R6A.replace(f"|21 {SIX}", block))
        assert (log.names, log.propensities[0], log.features[0].any()) == ([21, 22], 0.5, False)
        assert (log.chosen[0], log.features[1, 2]) == (1, 0.7)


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
def test_line_ends_and_packing_change_nothing(read, text, tmp_path):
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


@pytest.mark.parametrize("text", [CB, ADF + "\n", JSON, R6A, R6B, CCB, CA])
def test_a_file_of_several_blocks_gives_its_events_and_line_numbers(read, text, tmp_path):
    text, count = text.replace("\n", " " * 5000 + "\n", 1), 900
    one, whole = meaning(read(text * 3)), meaning(read(text * count))
    assert len(list(rl.stream_bandit_log(tmp_path / "log"))) > 1
    assert whole[:4] == tuple(part * (count // 3) for part in one[:4])
    assert whole[-1] == [part and part * (count // 3) for part in one[-1]]
    with pytest.raises(rl.InputError, match=f"line {count * text.count(chr(10)) + 1}:"):
        read(text * count + "1:x:y:z | a")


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
        ("1:0:0.5 | a\n", "1:1:0.5 a b", "no \\|"),
        ("1:0:0.5 | a\n", "1:1:0.5", "no \\|"),
        ("1:0:0.5 | a\n", "1:1:0.5 | a\r1:1:0.5 | b", "carriage return"),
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
        (R6A, R6A.replace(f"|21 {SIX}", "|21 8:1.0"), "'8:1.0' is not a feature"),
        (R6A, R6A.replace("2:0.1 ", "", 1), "user lacks some"),
        ("ca 1:0:4 | a\n", "ca 1:0:0 | a", "no density"),
        ("ca 1:0:4 | a\n", "ca high:0:1 | a", "not a label"),
        (ONE_SLOT, "ccb slot 0:0:1 |", "in an earlier slot"),
        (ONE_SLOT, "ccb slot 2:0:1 |", "count them from 0"),
        (ONE_SLOT, "ccb slot 1:0:0 |", "no chance"),
        (ONE_SLOT, "ccb slot 1:0 |", "not a slot's label"),
        (R6B, R6B.replace(" 0 ", " 2 "), "click of 0 or 1"),
        (R6B, R6B.replace("136", "137"), "'137' is not a feature"),
        (R6B, R6B.replace("id-8", "8"), "article's id"),
    ],
)
def test_a_malformed_line_is_named_or_on_request_counted(read, good, bad, words):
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


@given(st.sampled_from([CB, ADF, JSON, R6A, R6B, CCB]), st.data())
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
