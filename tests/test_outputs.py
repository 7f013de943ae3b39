"""No command and no `save` replaces an input or a user's file, and a folder holds one run."""

import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.cli import main
from jaxresp.outputs import MANIFEST, check_outputs, write_outputs


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != MANIFEST}


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        ("analyze response.csv", "response.csv", "is an input"),
        ("analyze record.csv", "report.html", "exists"),
        ("analyze record.csv --equations", "fronts.png", "exists"),
        ("equations links.csv", "links.csv", "is an input"),
        ("equations record.csv", "equations.tex", "exists"),
        ("demo", "links.csv", "exists"),
        ("respond Lorenz63", "response.jaxresp", "exists"),
        ("respond Lorenz63 --checkpoint response.jaxresp", "other", "is an input"),
    ],
)
def test_commands_leave_the_users_files(tmp_path, monkeypatch, capsys, pair, command, name, message):
    monkeypatch.chdir(tmp_path)
    for file in name, "record.csv":
        np.savetxt(file, pair[:100], delimiter=",")
    before = contents(tmp_path)
    with pytest.raises(SystemExit) as stopped:
        main([*command.split(), "--out", "."])
    assert stopped.value.code == 2 and message in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_save_replaces_its_own_files_alone(tmp_path, pair):
    analysis = jxr.analyze(pair, horizon=3)
    write_outputs(tmp_path, {"equations.txt": b"stale", "links.csv": b"stale"})
    (tmp_path / "notes.txt").write_text("mine")
    analysis.save(tmp_path)
    assert set(contents(tmp_path)) == {"report.html", "links.csv", "response.csv", "notes.txt"}
    (tmp_path / "links.csv").write_text("edited")
    before = contents(tmp_path)
    with pytest.raises(jxr.InputError, match=r"links\.csv: it exists"):
        analysis.save(tmp_path)
    assert contents(tmp_path) == before


def test_an_earlier_output_is_kept_once_it_is_edited_or_is_an_input(tmp_path):
    write_outputs(tmp_path, {"a": b"1", "b": b"2"})
    with pytest.raises(jxr.InputError, match="is an input"):
        check_outputs(tmp_path, ["c"], [tmp_path / "." / "a"])
    (tmp_path / "a").write_bytes(b"edited")
    write_outputs(tmp_path, {"c": b"3"})
    assert contents(tmp_path) == {"a": b"edited", "c": b"3"}
