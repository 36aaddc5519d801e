import pytest

from regretless.logs import read_log


def test_human_mazes(public_data):
    log = read_log(public_data / "human_mazes/steps.csv.gz")
    assert (len(log), log.episodes, log.terminated.sum()) == (46_437, 1_907, 1_907)
    assert log.columns.state == ("x", "y", "maze")


def test_open_bandit_has_no_ids_or_times_in_its_state(public_data):
    log = read_log(public_data / "open_bandit/random_men.csv.gz", reward="click", action="item_id")
    assert (log.kind, log.rewards.sum(), log.action_labels) == ("one-step", 46, tuple(range(34)))
    assert list(log.columns.left_out) == ["Unnamed: 0", "timestamp", "propensity_score"]


def test_cdnow_is_separated_by_runs_of_spaces(public_data):
    path = public_data / "cdnow/CDNOW_master.txt.gz"
    log = read_log(path, reward="dollar_value", episode="customer_id", ends="cut")
    assert (len(log), log.episodes, log.table["customer_id"][0]) == (69_659, 23_570, "00001")
    assert log.rewards.sum() == pytest.approx(2_500_315.63, abs=1e-6)
    assert log.columns.state == ("number_of_cds",)


def test_telco_has_blank_charges_and_a_yes_or_no_reward(public_data):
    log = read_log(public_data / "telco_churn/Telco-Customer-Churn.csv", reward="churn")
    assert (log.rewards.sum(), log.states["TotalCharges"].null_count()) == (1_869, 11)
    assert log.columns.left_out == {"customerID": "a row id"}
