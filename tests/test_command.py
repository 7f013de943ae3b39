"""`jaxresp analyze`, with good input and bad."""

import html
import re
import shlex
import subprocess
import sys

import numpy as np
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
        (f"a,b\n{ROWS}", ["--by", "c"], "by must be"),
        (f"a,b\n{ROWS}", ["--hold", "c=1"], "--hold names 'c'"),
        (f"a,b\n{ROWS}", ["--hold", "plan.csv"], "No such file"),
        (f"a,b\n{ROWS}", ["--hold", "a=1", "--force", "a=1"], "both held and forced"),
        (f"a,b\n{ROWS}", ["--force", "a=1", "--start", "replay"], "takes only --hold"),
    ],
    ids=range(17),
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


def test_regimes_paths_and_a_scenario_from_a_file_reach_the_report(tmp_path):
    rows, wet = np.random.default_rng(0).standard_normal((1500, 3)), np.arange(1500) // 50 % 2 == 1
    for row in range(1, len(rows)):
        x, m, y = rows[row - 1]
        rows[row] += 0.5 * x, 0.9 * wet[row] * x, 0.3 * y + 0.4 * x + 0.8 * m
    days = pd.date_range("2001-01-01", periods=1504, name="day")
    frame = pd.DataFrame(rows, days[:1500], ["x", "m", "y"]).assign(soil=np.where(wet, "<wet>", "dry"))
    frame.to_csv(tmp_path / "record.csv")
    pd.DataFrame({"x": [2.0, 2.0, 2.0]}, days[1501:]).to_csv(plan := tmp_path / "plan.csv")
    options = ["--by", "soil", "--horizon", "4", "--hold", str(plan), "--out", str(out := tmp_path / "out")]
    main(["analyze", str(tmp_path / "record.csv"), *options])
    page = (out / "report.html").read_text("utf-8")
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).replace("−", "-").split())
    sizes = re.search(r"x → m .*? After 1 day: (\S+) \S+ to \S+ from <wet> , but (\S+)", text).groups()
    assert [*map(float, sizes)] == pytest.approx([0.9, 0], abs=0.12)
    sizes = re.search(r"Through other variables .*?x → y (\S+) \S+ to \S+ after 1 day (\S+)", text).groups()
    assert [*map(float, sizes)] == pytest.approx([0.4, 0.36], abs=0.07)
    assert "That is only a mean: it varies with the label" in text
    assert "<wet>" not in page and str(tmp_path) not in page
    assert set(pd.read_csv(out / "response-by-label.csv")["label"]) == {"<wet>", "dry"}
    scenario = pd.read_csv(out / "scenario.csv").pivot(index="time", columns="variable")
    assert scenario["change", "x"][0] == 0 and scenario["value", "x"][1:].tolist() == [2, 2, 2]
    assert scenario["value", "m"][3] == pytest.approx(1.8, abs=0.25)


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
