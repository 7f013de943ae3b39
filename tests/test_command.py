"""`jaxresp analyze`, with good input and bad."""

import html
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from jaxresp.cli import main

ROWS = "".join(f"{row % 7 / 2},{row * row % 11}\n" for row in range(50))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "No such file"),
        ("", [], "is empty"),
        ("a,b\n", [], "no rows of numbers"),
        (f"a,b\n{ROWS}1,oops\n{ROWS}", [], "'b' has text where a number belongs, in row 51 (line 52"),
        ("a,b\n1,2\n3,1\n", [], "Too few rows"),
        ("a,b\n" + "1,2\n" * 50, [], "No column varies"),
        ("date,a\n01/02/2020,1\n02/02/2020,3\n03/02/2020,2\n", [], "--day-first"),
        ("a;b\n" + "1.234;2.345\n3.456;987\n" * 5, [], "give --decimal '.' or --decimal ','"),
        (f"a,b\n{ROWS}", ["--column", "c"], "the variables are 'a', 'b'"),
        (f"a,b\n{ROWS}", ["--horizon", "1e9"], "GB of memory"),
        (f"a,b\n{ROWS}", ["--encoding", "none"], "unknown encoding"),
        (f"a,b\n{ROWS}", ["--lags", "many"], "--lags"),
    ],
    ids=range(12),
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capsys, content, options, message):
    if content is not None:
        (tmp_path / "record.csv").write_text(content)
    with pytest.raises(SystemExit) as stopped:
        main(["analyze", str(tmp_path / "record.csv"), "--out", str(tmp_path / "out"), *options])
    printed = capsys.readouterr()
    assert (stopped.value.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert message in printed.err
    assert not (tmp_path / "out").exists()


def test_the_report_names_a_constant_column_and_its_own_command(tmp_path, capsys, monkeypatch, pair):
    frame = pd.DataFrame(
        {"x": pair[:, 0], "y": pair[:, 1], "flat": 1.5}, pd.date_range("2001", periods=2000, name="day")
    )
    frame.to_csv(tmp_path / "my record.csv", sep=";", decimal=",", date_format="%d/%m/%Y")
    main(["analyze", str(tmp_path / "my record.csv"), "--out", str(tmp_path / "one"), "--day-first", "--horizon", "5"])
    printed, page = capsys.readouterr().out, html.unescape((tmp_path / "one" / "report.html").read_text("utf-8"))
    assert "'flat' is constant" in printed and "'flat' is constant" in page
    assert re.search(r"^ +x +y +True +1 ", printed, re.MULTILINE)
    assert str(tmp_path) not in page

    monkeypatch.chdir(tmp_path)
    main([*shlex.split(re.search('"command">jaxresp (.*?)</pre>', page)[1]), "--out", "two"])
    for name in "report.html", "links.csv", "response.csv":
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_plan_takes_the_options_that_its_messages_name(tmp_path, capsys):
    (tmp_path / "pilot.csv").write_text("date,a\n01/02/2020,1\n02/02/2020,3\n03/02/2020,2\n")
    for options, asked in ([], True), (["--day-first"], False):
        with pytest.raises(SystemExit):
            main(["plan", str(tmp_path / "pilot.csv"), *options])
        assert ("--day-first" in capsys.readouterr().err) == asked


def test_help_loads_no_numerical_library():
    program = """
import sys
from jaxresp.cli import main
main(["analyze", "--help"])
assert not {"numpy", "jax", "pandas"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--day-first" in done.stdout
