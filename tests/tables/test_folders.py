import datetime
import gzip

import polars as pl
import pytest

from regretless import InputError, read_log
from regretless.cli.console import check_outputs
from regretless.logs import read_table
from regretless.tables.sources import source_paths

CLUTTER = (
    *("_SUCCESS", "._SUCCESS.crc", ".part-0.csv.crc", "_metadata", "_committed_12", "~$a.xlsx"),
    *("a.csv~", "b.csv.tmp", ".DS_Store", "Thumbs.db", "README.txt", "report.html", "policy.rl"),
    *("_temporary/0/part-9.csv", ".ipynb_checkpoints/a.csv", "__MACOSX/a.csv", "x_$folder$"),
)


@pytest.fixture
def folder(tmp_path):
    def fill(files):
        for name, text in files.items():
            path = tmp_path / "logs [1]" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return tmp_path / "logs [1]"

    return fill


def test_a_folder_is_its_data_files_at_any_depth(folder, caplog, monkeypatch):
    data = {"a/b/day2.csv": "reward\n1", "a/b/day10.txt": "reward\n2", "part-00000": "reward\n3"}
    root = folder(data | {"part-00001.csv": ""} | dict.fromkeys(CLUTTER, "reward\n99"))
    (root / "a/loop").symlink_to(root)
    assert read_log(root).rewards.tolist() == [1, 2, 3]
    (root / "a/loop").unlink()
    monkeypatch.chdir(root)
    for pattern in (".", "*", "**/*"):
        assert read_log(pattern).rewards.tolist() == [1, 2, 3]
    assert read_log("**/*.csv").rewards.tolist() == [1]
    assert read_log("_temporary/0/*").rewards.tolist() == [99]
    assert not caplog.records


def test_what_may_be_data_is_never_left_out_in_silence(folder, caplog):
    root = folder(dict.fromkeys(["a.csv", "_2024.csv", "_old/a.csv", "a.csv.bak"], "reward\n1"))
    assert source_paths(root) == [root / "a.csv"]
    assert len(caplog.records) == 3 and "_2024.csv was left out" in caplog.text


@pytest.mark.parametrize("name", ["b.parquet", "b.orc", "b.csv.gz", "b.xlsx", "b.jsonl", "b.csv"])
@pytest.mark.parametrize("text", ["", "PAR1 and then nothing"])
def test_a_damaged_file_is_named(folder, name, text):
    with pytest.raises(InputError, match=name):
        read_log(folder({"a.csv": "reward\n1", name: text}))


def test_folders_that_cannot_be_read_are_named(folder):
    root = folder({"_SUCCESS": ""})
    with pytest.raises(InputError, match=r"logs \[1\] has no data files"):
        read_log(root)
    (root / "gone.csv").symlink_to(root / "nowhere")
    with pytest.raises(InputError, match=r"gone\.csv: it is a broken link"):
        read_log(root)


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/x", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_versioned_table_is_refused_however_it_is_reached(
    folder, tmp_path, monkeypatch, mark, kind
):
    root = folder({mark: "{}", "day=1/old.parquet": ""})
    pl.DataFrame({"reward": [1]}).write_parquet(root / "day=1/old.parquet")
    (tmp_path / "link").symlink_to(root / "day=1")
    monkeypatch.chdir(root / "day=1")
    for source in (root, tmp_path, ".", "*", "old.parquet", ["../**/*.parquet"], tmp_path / "link"):
        with pytest.raises(InputError, match=f"is a {kind} table"):
            read_log(source)


@pytest.mark.parametrize(
    "files",
    [
        {
            "part-0.json": "",
            "part-1.json": '{"reward":1}',
            "part-2.json": '{"note":"a","reward":2}',
        },
        {"0.part": "\n", "1.part": '{"reward":1,"note":null}', "2.part": '{"reward":2,"note":"a"}'},
        {"0.part": ",reward,note\n", "1.part": ",reward,note\n4,1,\n5,2,a", "a.csv.part": "x"},
        {"part-00000-c000.csv": 'reward,note\n1,""\n2,a\n', "part-00001-c000.csv": "reward,note\n"},
    ],
    ids=["Spark JSON", "Dask JSON", "Dask CSV", "Spark CSV"],
)
def test_empty_parts_and_columns_as_spark_and_dask_write_them(folder, files):
    root = folder(files)
    (root / "part-00009.json.gz").write_bytes(gzip.compress(b""))
    for log in (read_log(root, state="note"), read_log(root, state="note", stream=True).load()):
        assert (log.rewards.tolist(), log.states["note"].to_list()) == ([1, 2], [None, "a"])


def test_sparks_csv_has_backslashes_and_intervals_and_no_header(folder):
    waits = ["INTERVAL '1 00:00:01.5' DAY TO SECOND", "INTERVAL '-0 00:01:00' DAY TO SECOND"]
    rows = [rf'1,"say \"hi\", ok",{waits[0]}', rf'2,"c:\\d,\\",{waits[1]}']
    log = read_log(folder({"part-00000-c000.csv": "\n".join(rows)}), reward="_c0")
    assert log.states.rows() == [(86_401.5, 'say "hi", ok'), (-60, "c:\\d,\\")]


@pytest.mark.parametrize("keys_in_files", [True, False])
def test_hive_folders_give_columns(tmp_path, keys_in_files):
    days = [datetime.date(2026, 1, day) for day in (1, 2, 2, 10)]
    table = pl.DataFrame(
        {
            "reward": [1, 2, 3, 4],
            "day": days,
            "shop": ["a/b", "x=é", None, "a/b"],
            "n": [1, 2, 3, 40],
        }
    )
    table.write_parquet(tmp_path, partition_by=["day", "shop", "n"])
    if not keys_in_files:
        for path in list(tmp_path.rglob("*.parquet")):
            pl.read_parquet(path, columns=["reward"]).write_parquet(path.with_name("000000_0"))
            path.unlink()
    assert read_table(tmp_path).sort("reward").equals(table)
    assert read_table(tmp_path / "day=2026-01-0*").sort("reward").equals(table.head(3))


def test_a_file_named_outright_takes_nothing_from_its_folder(folder):
    root = folder({"step=3/a.csv": "reward\n1"})
    assert read_table(root / "step=3/a.csv").columns == ["reward"]
    assert read_table(root).rows(named=True) == [{"reward": 1, "step": 3}]


def test_no_output_replaces_a_file_of_an_input_folder(folder, tmp_path):
    root = folder({"deep/a.csv": "reward\n1", "report.html": ""})
    (tmp_path / "far.csv").touch()
    (root / "link.csv").symlink_to(tmp_path / "far.csv")
    for output in (root / "deep/../deep/a.csv", tmp_path / "far.csv"):
        for source in (root, tmp_path / "logs*"):
            with pytest.raises(InputError, match="is also an input"):
                check_outputs([output], [source])
    check_outputs([root / "report.html", root / "new.rl"], [root])
