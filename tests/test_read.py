"""Text tables as people and programs save them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxresp as jxr

VALUES = np.round(np.random.default_rng(0).normal([1500, 0, 5], [600, 3, 1], (40, 3)), 2)
NAMES = ("flow", "Température", "rain")
DAYS = pd.date_range("2020-01-01", periods=40)


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="record.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return jxr.read(tmp_path / name, **options)

    return read_text


def lines(separator=",", number="{}".format, date="%Y-%m-%d", dates=DAYS, header=NAMES):
    rows = [
        ["date", *header],
        *([day.strftime(date or ""), *map(number, row)] for day, row in zip(dates, VALUES, strict=True)),
    ]
    return [separator.join(row if date else row[1:]) for row in rows]


def text(*parts):
    return "\n".join(line for part in parts for line in ([part] if isinstance(part, str) else part)) + "\n"


def assert_clean(series, names=NAMES, dates=DAYS):
    assert series.names == names
    np.testing.assert_allclose(series.values, VALUES, rtol=1e-14)
    np.testing.assert_array_equal(series.tick, np.arange(40))
    if dates is not None:
        np.testing.assert_array_equal(series.time, dates)


comma = lambda value: str(value).replace(".", ",")
HEADER, *ROWS = lines()
SAVED = {
    "old Mac line ends": text(lines()).replace("\n", "\r"),
    "UTF-16 with tabs": text(lines("\t")).encode("utf-16"),
    "bars": text(lines(" | ")),
    "Markdown": text(f"|{lines('|')[0]}|", "|---|---|---|---|", [f"|{row}|" for row in lines("|")[1:]]),
    "quoted": text([",".join(f'"{cell}"' for cell in row.split(",")) for row in lines()]),
    "quoted decimal commas": text(lines(number=lambda value: f'"{comma(value)}"')),
    "thousands commas": text(lines(number='"{:,}"'.format)),
    "thousands points": text(lines(";", lambda value: f"{value:,}".translate(str.maketrans(",.", ".,")))),
    "thousands spaces": text(lines(";", lambda value: comma(f"{value:_}").replace("_", "\xa0"))),
    "typographic minus": text(lines(number=lambda value: str(value).replace("-", "−"))),
    "Fortran exponents": text(lines(" ", lambda value: f"{value:.8E}".replace("E", "D"))),
    "separator line": text("sep=;", lines(";")),
    "trailing separator": text([f"{row}," for row in lines()]),
    "trailing separator below the header": text(HEADER, [f"{row}," for row in ROWS]),
    "padded title": text("River data 2020,,,", ",,,", lines(), ",,,", ",,,"),
    "details above": text("Station,Kempten", "Number,1140", "Date,2020-10-12", "", lines()),
    "groups above": text("When,Values,,", lines()),
    "units below": text(HEADER, "yyyy-mm-dd,m3/s,°C,mm", ROWS),
    "sparse units": text(HEADER, ",m3/s,,", ROWS),
    "logger": text('"TOA5","site","CR1000","1234"', HEADER, '"TS","m3/s","Deg C","mm"', '"","Avg","Smp","Tot"', ROWS),
    "commented header": text("# made by hand", f"# {HEADER}", ROWS),
    "comments between": text(HEADER, ROWS[:9], "# the sensor was cleaned, twice", ROWS[9:]),
    "repeated header": text(HEADER, ROWS[:9], HEADER, ROWS[9:]),
    "empty rows": text(HEADER, "", ROWS[:9], ",,,", "  ", ROWS[9:]),
    "totals": text(lines(), "Total,1,2,3", "", "Source: the office, 2021"),
    "newest first": text(HEADER, lines(date="%d/%m/%Y")[:0:-1]),
    "code fence": text("```csv", lines(), "```"),
    "wrapped header": text('"date\n",flow,Température,rain', ROWS),
    "date last": text([",".join([*row.split(",")[1:], row.split(",")[0]]) for row in lines()]),
    "counter and text": text(f",{HEADER},note", [f"{at},{row},all is well" for at, row in enumerate(ROWS)]),
    "row labels without a name": text(",".join(NAMES), ROWS),
    "year, month, day": text("Year,Month,Day," + ",".join(NAMES), lines(date="%Y,%m,%d")[1:]),
    "day of year": text("year doy " + " ".join(NAMES), lines(" ", date="%Y %j")[1:]),
    "serial days": text(HEADER, [f"{43831 + at}{row[10:]}" for at, row in enumerate(ROWS)]),
    "aligned with a spaced date": text(lines("  ", "{:8}".format, "%d %b %Y")),
    **{
        date: text(lines(";", date=date))
        for date in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y", "%Y.%m.%d"),
            *(
                "%d %B %Y",
                "%b %d, %Y",
                "%a, %d %b %Y",
                "%d%b%Y",
                "%Y-%m-%dT00:00:00Z",
                "%m/%d/%Y 12:00 AM",
                "%Y-%m-%d 00:00+01:00",
            ),
        )
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_clean_record(read, form):
    series = read(SAVED[form])
    assert_clean(series)
    assert (series.dt, series.unit) == (1, "day")


@settings(max_examples=80)
@given(
    separator=st.sampled_from([",", ", ", ";", "\t", "|", " ", "    "]),
    mark=st.sampled_from(".,"),
    number=st.sampled_from(["{}", "{:.2f}", "{:.6e}", "{:9.2f}"]),
    date=st.sampled_from([None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%Y-%m-%d %H:%M"]),
    above=st.lists(st.sampled_from(["", "# 3 gauges, daily", "River flow in the year 2020", "% note"]), max_size=3),
    below=st.lists(st.sampled_from(["", "Source: the water office", "# end"]), max_size=2),
    units=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_ways_of_saving_combine(tmp_path_factory, separator, mark, number, date, above, below, units, encoding, ending):
    mark = "." if "," in separator else mark
    header, *rows = lines(separator, lambda value: number.format(value).replace(".", mark), date)
    unit_row = [separator.join(["[-]"] * bool(date) + ["[m3/s]", "[K]", "[mm]"])] * units
    path = tmp_path_factory.getbasetemp() / "combined.txt"
    path.write_bytes(text(above, header, unit_row, rows, below).replace("\n", ending).encode(encoding))
    assert_clean(jxr.read(path), dates=DAYS if date else None)


@settings(max_examples=60)
@given(st.integers(2, 30), st.integers(1, 6), st.integers(-12, 12), st.sampled_from(",;\t "), st.booleans())
def test_any_numbers_come_back(tmp_path_factory, rows, columns, power, separator, named):
    values = np.random.default_rng(rows).standard_normal((rows, columns)) * 10.0**power
    values[:-1][np.abs(values[:-1]) < 0.5 * 10.0**power] = np.nan
    names, path = tuple("abcefg"[:columns]), tmp_path_factory.getbasetemp() / "numbers.txt"
    np.savetxt(path, values, delimiter=separator, header=separator.join(names) * named)
    series = jxr.read(path)
    np.testing.assert_allclose(series.values, values, rtol=1e-14)
    assert series.names == names or not named


@given(st.text('019,.;-"/:e# \n\tab', max_size=60))
@settings(max_examples=150)
def test_any_text_gives_a_record_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(content)
    try:
        assert len(jxr.read(path)) <= content.count("\n") + 1
    except jxr.InputError as error:
        assert "any.csv" in str(error)


@pytest.mark.parametrize(
    ("frequency", "date", "unit"),
    [
        ("MS", "%d/%m/%Y", "month"),
        ("MS", "%m/%d/%Y", "month"),
        ("MS", "%b-%y", "month"),
        ("MS", "%B %Y", "month"),
        ("MS", "%Y%m", "month"),
        ("MS", "%YM%m", "month"),
        ("MS", "%m/%Y", "month"),
        ("ME", "%Y-%m-%d", "month"),
        ("QS", "%Y-%m", "quarter"),
        ("W-MON", "%G-W%V", "week"),
        ("B", "%Y-%m-%d", "working day"),
        ("6h", "%d.%m.%Y %H:%M", "6 hours"),
        ("6h", "%Y%m%d%H", "6 hours"),
        ("13h", "%m/%d/%Y %I:%M %p", "13 hours"),
        ("10min", "%Y-%m-%d %H:%M:%S", "10 minutes"),
    ],
)
def test_periods(read, frequency, date, unit):
    dates = pd.date_range("1998-01-01", periods=40, freq=frequency)
    series = read(text(lines(date=date, dates=dates)))
    assert_clean(series, dates=dates)
    assert (series.dt, series.unit) == (1, unit)


@pytest.mark.parametrize("header", ["date,time", "Datum,Uhrzeit"])
def test_date_and_clock_in_two_columns(read, header):
    dates = pd.date_range("2020-01-12", periods=40, freq="90min")
    assert_clean(read(text(",".join([header, *NAMES]), lines(date="%d/%m/%Y,%H:%M", dates=dates)[1:])), dates=dates)


@pytest.mark.parametrize("offset", [0, 0.5])
@pytest.mark.parametrize("header", ["year a", "time a", ""])
def test_decimal_years(read, header, offset):
    series = read(text(header, [f"{1990 + (at + offset) / 12:.3f} {row[1]}" for at, row in enumerate(VALUES)]))
    np.testing.assert_array_equal(series.time, pd.date_range("1990-01-01", periods=40, freq="MS"))
    np.testing.assert_array_equal(series.values[:, 0], VALUES[:, 1])


@pytest.mark.parametrize(
    ("header", "names"),
    [("", ("x0", "x1", "x2")), ("0,1,2", ("0", "1", "2")), ("Only a title", ("x0", "x1", "x2"))],
)
def test_headers_without_words(read, header, names):
    assert_clean(read(text(header, lines(date=None)[1:])), names, None)


def test_numbers_as_names(read):
    assert_clean(read(text(lines(header=("1140", "1152", "2001")))), ("1140", "1152", "2001"))
    assert_clean(read(text(lines(date=None, header=("7", "3", "9"))), header=1), ("7", "3", "9"), None)


def test_names_stay_as_written(read):
    names = ("<b>flow [m³/s]", "=1+1", "$x")
    assert_clean(read(text(lines(header=names))), names)
    names = ("flow rate", "air temp (C)", "rain")
    assert_clean(read(text(lines("   ", header=names))), names)


def test_variables_that_sound_like_time_are_kept(read):
    rows = [f"{1980 + at},{at % 9 + 1},{100 + 3 * at + np.sin(at * at):.2f},gene{at + 10}" for at in range(40)]
    series = read(text("Year,days,Index,label", rows))
    assert (series.names, series.unit) == (("days", "Index"), "year")
    assert read(text("trajectory,a", ["1-2020,1", "1-2020,5", "2-2020,3"])).trajectory.tolist() == [0, 0, 1]


def test_repeated_names_are_told_apart(read):
    assert read(text(lines(header=("a", "anom", "anom")))).names == ("a", "anom", "anom (2)")
    assert read(text(",,Ulm,Linz", lines(header=("a", "q", "q")))).names == ("a", "Ulm q", "Linz q")


def test_a_time_column_without_a_header(read):
    series = read(text([f"{at / 256:.4f} {a} {b}" for at, (a, b, _) in enumerate(VALUES)]))
    assert series.names == ("x0", "x1")
    assert series.dt == pytest.approx(1 / 256, rel=0.005)
    series = read(text([f"{2000 + at // 12} {at % 12 + 1} {row[1]}" for at, row in enumerate(VALUES)]), "ao.txt")
    assert (series.names, series.unit, len(series)) == (("ao",), "month", 40)


MONTHLY = np.round(np.random.default_rng(1).normal(size=(6, 12)) * 3, 2)
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"


@pytest.mark.parametrize(
    ("header", "cell", "extra"),
    [
        ("", "{:8}", ""),
        (" 1990 1995", "{:8}", ""),
        (f"YEAR {MONTHS.upper()}", "{:5.2f}", ""),
        (f"     {MONTHS}", "{:7}", ""),
        (f"Land and ocean\nYear,{MONTHS.replace(' ', ',')},J-D,DJF", ",{}", ",0.5,***"),
        ("Year;1;2;3;4;5;6;7;8;9;10;11;12", ";{}", ""),
    ],
)
def test_years_by_months(read, header, cell, extra):
    rows = [
        f"{1990 + at}{' ' * ('5.2' in cell)}" + "".join(map(cell.format, row)) + extra for at, row in enumerate(MONTHLY)
    ]
    series = read(text(header, rows), "index.dat")
    assert (series.names, series.unit) == (("index",), "month")
    np.testing.assert_array_equal(series.values[:, 0], MONTHLY.ravel())
    np.testing.assert_array_equal(series.time, pd.date_range("1990-01-01", periods=72, freq="MS"))


def test_an_unfinished_year_and_a_declared_code(read):
    rows = [f"{1990 + at} " + " ".join(map(str, row)) for at, row in enumerate(MONTHLY)]
    series = read(text(rows, "1996 1.5 -9.9 2.5", "-9.9", "An index, from 3 stations"))
    np.testing.assert_array_equal(series.values[:, 0], [*MONTHLY.ravel(), 1.5, np.nan, 2.5, *[np.nan] * 9])


def test_seasons_as_months(read):
    seasons = ["DJF", "JFM", "FMA", "MAM", "AMJ", "MJJ", "JJA", "JAS", "ASO", "SON", "OND", "NDJ"]
    rows = [f"  {seasons[at % 12]} {1950 + at // 12} {row[0]} {row[1]}" for at, row in enumerate(VALUES)]
    series = read(text(" SEAS YR TOTAL ANOM", rows))
    assert (series.names, series.unit, len(series)) == (("TOTAL", "ANOM"), "month", 40)


def test_long_and_turned_tables(read):
    frame = pd.DataFrame(VALUES, index=DAYS.rename("date"), columns=pd.Index(NAMES, name="gauge"))
    assert_clean(read(frame.stack().rename("value").to_csv()))
    assert_clean(read(frame.T.to_csv()))
    assert_clean(read(frame.set_axis(range(1980, 2020)).T.to_csv()), dates=None)


@pytest.mark.parametrize("word", ["", ":", ": c", "NA", "n/a", "#N/A", "#DIV/0!", "-", "?", " NaN ", "-999", "-9999.0"])
def test_missing_cells(read, word):
    rows = [row.split(",") for row in lines(date=None)]
    for row, column in (1, 0), (7, 0), (8, 1), (40, 2):
        rows[row][column] = word
    values = read(text(map(",".join, rows))).values
    assert np.argwhere(np.isnan(values)).tolist() == [[0, 0], [6, 0], [7, 1], [39, 2]]


def test_an_empty_cell_between_aligned_columns_shifts_nothing(read):
    rows = lines(" ", "{:8.2f}".format)
    rows[5] = rows[5][:11] + " " * 8 + rows[5][19:]
    np.testing.assert_array_equal(read(text(rows)).values[4], [np.nan, *VALUES[4, 1:]])
    rows = lines(" ")
    rows[5] = rows[5].replace(f" {VALUES[4, 0]}", "")
    with pytest.raises(jxr.InputError, match="Line 6 has 3 cells"):
        read(text(rows))


def test_an_empty_row_without_times_is_a_gap(read):
    header, *rows = lines(date=None)
    series = read(text(header, rows[:9], ",,", rows[9:]))
    np.testing.assert_array_equal(series.values, VALUES)
    assert series.tick[8:10].tolist() == [8, 10]


def test_text_columns_are_named_and_can_be_skipped(read):
    series = read(text(f"{HEADER},status", [f"{row},raw" for row in ROWS]))
    assert any("'status' holds text" in finding for finding in series.findings)
    dirty = text(HEADER, ROWS[:9], "2020-01-10,oops,1,2", ROWS[10:])
    assert read(dirty, columns=["rain", "Température"]).names == ("rain", "Température")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        (text(HEADER), "no rows of numbers"),
        (text("# note", HEADER, ROWS[:9], "2020-01-10,oops,1,2", ROWS[10:]), r"'flow'.*row 10 \(line 12.*'oops'"),
        (text(HEADER, "2020-01-01,oops,1,2", ROWS[1:]), "'flow'.*row 1 .*'oops'"),
        (text(HEADER, ROWS[:-1], "2020-02-09,1,oops,2"), "'Température'.*row 40 .*'oops'"),
        (text("a,b", "oops,1.5", [f"{a},{b}" for a, b, _ in VALUES]), "'a'.*row 1 .*'oops'"),
        (text("a,b", [f"{a},{b}" for a, b, _ in VALUES], "oops,1.5"), "'a'.*row 41 .*'oops'"),
        (text(HEADER, ROWS[:9], "2020-01-10,inf,1,2", ROWS[10:]), "'flow' is infinite in row 10"),
        (text(HEADER, ROWS[:9], ROWS[8:]), "repeats in row 10"),
        (text(HEADER, ROWS[9:], ROWS[:9]), "falls in row 32"),
        (text(HEADER, ROWS[:9], "2020-02-31,1,1,2", ROWS[10:]), "no usable time in row 10"),
        (text(HEADER, ROWS[:9], f"{ROWS[9]},7", ROWS[10:]), "Line 11 has 5 cells"),
        (text("a,b", ["1.5,2.5"] * 2000, "1,5,2,5", "1,2"), "Line 2002 has 4 cells"),
        (text(HEADER, ROWS[:9], '2020-01-10,"1,1,2', ROWS[10:]), "never closed"),
        (text(lines(number=comma)), "4 names, but the rows have 7 cells"),
        (text("flow", map(comma, VALUES[:, 0])), "decimal=','"),
        (text(lines(date="%d/%m/%Y")[:11]), "ambiguous.*dayfirst=True"),
        (text("a\tb", ["1,234\t2,345", "3,456\t987"] * 5), "'2,345'.*decimal="),
        (text("a;b", ["1.234;2.345", "3.456;987"] * 5), "'2.345'.*decimal="),
        (bytes(range(256)) * 9, "not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(jxr.InputError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    ambiguous = text(lines(date="%d/%m/%Y")[:11])
    assert (read(ambiguous, dayfirst=True).unit, read(ambiguous, dayfirst=False).unit) == ("day", "month")
    grouped = text("a;b", ["1.234;2.345", "3.456;987"] * 5)
    assert (read(grouped, decimal=",").values[0, 0], read(grouped, decimal=".").values[0, 0]) == (1234, 1.234)
    np.testing.assert_array_equal(read(text("flow", map(comma, VALUES[:, 0])), decimal=",").values, VALUES[:, :1])
    assert read(text(lines(header=("Дата", "Сток", "я"))).encode("cp1251"), encoding="cp1251").names[1] == "Сток"
    assert read(text(lines(date=None, header=("time", "b", "c"))), time=False).names == ("time", "b", "c")
    assert read(text("clock,a", ["0,1", "2,5", "4,3"]), time="clock").dt == 2
    assert read(text("trial,a", ["1,1", "1,5", "2,3"]), trajectory="trial").trajectory.tolist() == [0, 0, 1]
    assert np.isnan(read(text("a,b", ["1,0", "2,5", "7,3"]), missing=[0]).values[0, 1])


def test_compressed_text(read):
    assert_clean(read(gzip.compress(text(lines()).encode()), "record.csv.gz"))


@pytest.mark.parametrize("name", ["t", "step", "unix", "日期", "Päivä"])
@pytest.mark.parametrize(
    "times",
    [range(40), 1_700_000_000 + 60 * np.arange(40), DAYS.strftime("%Y%m%d"), DAYS.strftime("%Y年%m月%d日")],
    ids=["counter", "epoch", "digits", "CJK"],
)
def test_newest_first_under_any_name(read, name, times):
    assert_clean(read(pd.DataFrame(VALUES, pd.Index(times, name=name), NAMES)[::-1].to_csv()), dates=None)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ("Сток", "Температура", "Осадки")),
        ("cp932", ("気温", "降水量", "風速")),
        ("gbk", ("温度", "降水量", "风速")),
        ("cp1252", ("Temp °C", "Höhe", "µg/m³")),
    ],
)
def test_code_pages(read, encoding, names):
    assert_clean(read(text(lines(header=names)).encode(encoding)), names)


def test_text_is_decoded_by_its_words_wherever_they_are(read):
    rows = [f"{row % 7},{row % 5},{'Köln' if row == 20_000 else 'ok'}" for row in range(40_000)]
    assert len(read(text("a,b,site", rows).encode("cp1252"))) == 40_000


def test_quoted_line_breaks(read):
    assert_clean(read(text(f"{HEADER},note", [f'{row},"one,\n2 more"' for row in ROWS])))
    with pytest.raises(jxr.InputError, match=r"row 3 \(line 6"):
        read(text("a,b,note", [f'{cell},1.5,"one\ntwo"' for cell in (1, 5, "oops", 2, 8, 3)]))


def test_marks_of_thousands(read):
    assert read(text("a,b", ['"3,830",1', "941,7", '"1,207",2'])).values[:, 0].tolist() == [3830, 941, 1207]
    assert read(text("a,b", ['"12,34,567.5",1', "2,7"])).values[0, 0] == 1234567.5
    with pytest.raises(jxr.InputError, match=r"'1\.5M'"):  # a million, and no flag
        read(text("a,b", ["700,1", "1.5M,7", "900,2", "800,5"]))


def test_margins_of_any_size(read):
    assert_clean(read(text(["# " + "word " * 30] * 1400, lines(), ["A long note below the table, in words"] * 6000)))
    assert_clean(read(text(HEADER, f"{ROWS[0]},,,", ROWS[1:])))
    series = read(text("a", map(str, VALUES[:9, 0]), "", "# note", map(str, VALUES[9:, 0])))
    assert (series.values.tolist(), series.tick[-1]) == (VALUES[:, :1].tolist(), 40)


def test_findings_have_codes(read):
    rows = [f"{row},raw" for row in (*ROWS[:9], "2020-01-11,-9999,1,2", *ROWS[11:])]
    findings = read(text(f"{HEADER},note", rows[::-1])).findings
    expected = [("left_out", ("note",)), ("layout", ()), ("gaps", ()), ("missing_code", ("flow",))]
    assert [(finding.code, finding.variables) for finding in findings] == expected
