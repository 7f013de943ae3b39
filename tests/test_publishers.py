"""Made-up numbers in the layouts of agencies and instruments."""

import numpy as np
import pandas as pd
import pytest

import jaxresp as jxr

A, B = np.round(np.random.default_rng(0).normal([[20], [0]], 3, (2, 30)), 2)
TWELVE = "".join(f"{value:6.1f}" for value in B[:12])
MONTHS = "JAN   FEB   MAR   APR   MAY   JUN   JUL   AUG   SEP   OCT   NOV   DEC"

# The text above the rows, a row, the frequency, and the names and the unit that are expected.
LAYOUTS = {
    "carbon dioxide": (
        "# Monthly means.\n#\n#            decimal     monthly    de-season  #days\n"
        "#             date       average     alized\n",
        " {t.year}   {t.month:2}   {y:.4f}   {a:8}  {b:8}     -1",
        "MS", ("x0", "x1", "x2"), "month",
    ),
    "carbon dioxide as CSV": (
        "# Monthly means\nyear,month,decimal date,average,trend\n", "{t.year},{t.month},{y:.4f},{a},{b}",
        "MS", ("average", "trend"), "month",
    ),
    "sea-surface indices": (
        "YR   MON  NINO3   ANOM\n", "{t.year}  {t.month:2}  {a:6}  {b:6}", "MS", ("NINO3", "ANOM"), "month",
    ),
    "weekly indices": (
        " Weekly SST data starts week centered on 3Jan1990\n\n                Nino3\n Week          SST SSTA\n",
        " {t:%d%b%Y}     {a:5.2f}{b:5.2f}", "W", ("SST", "SSTA"), "week",
    ),
    "buoy": (
        "#YY  MM DD hh mm WSPD ATMP\n#yr  mo dy hr mn  m/s degC\n", "{t:%Y %m %d %H %M} {a:5} {b:5}",
        "10min", ("WSPD", "ATMP"), "10 minutes",
    ),
    "river gauge": (
        "# Provisional data\n#\nagency_cd\tdatetime\tflow\tflow_cd\tlevel\n5s\t20d\t14n\t10s\t14n\n",
        "USGS\t{t:%Y-%m-%d}\t{a}\tA\t{b}", "D", ("flow", "level"), "day",
    ),
    "German weather": (
        "MESS_DATUM; TMK; RSK;eor\n", "{t:%Y%m%d%H};{a:7};{b:7};eor", "h", ("TMK", "RSK"), "hour",
    ),
    "Dutch weather": (
        "SOURCE: THE INSTITUTE\n\nTG = Mean temperature (in 0.1 degrees), 24 hours\nRH = Rain (-1 for <0.05 mm)\n\n"
        "# YYYYMMDD,   TG,   RH\n\n", "  {t:%Y%m%d},{a:6},{b:6}", "D", ("TG", "RH"), "day",
    ),
    "British station": (
        "Oxford\nLocation: 450900E 207200N, Lat 51.761 Lon -1.262, 63 metres amsl\nEstimated data is marked with a *.\n"
        "   yyyy  mm   tmax    tmin\n              degC    degC\n",
        "   {t.year}  {t.month:2}  {a:6}{star}  {b:6}{late}", "MS", ("tmax", "tmin"), "month",
    ),
    "land temperature": (
        "% Estimated mean: 8.6 +/- 0.05\n%\n%        Monthly\n% Year, Month,  Anomaly, Unc.\n \n",
        "  {t.year}    {t.month:2}    {a:6}  {b:6}", "MS", ("Anomaly", "Unc."), "month",
    ),
    "sunspots": ("", "{t.year};{t.month:02};{y:.3f};{a:6};{b:6}", "MS", ("x0", "x1"), "month"),
    "tropical waves": (
        " RMM values up to real time. For the last few days, 2 analyses are used\n"
        " year, month, day, RMM1, RMM2.  Missing Value= 1.E36 or 999\n",
        "   {t.year}   {t.month:3}  {t.day:3}  {a:9}  {b:9}   Final_value", "D", ("x0", "x1"), "day",
    ),
    "satellite": (
        "-BEGIN HEADER-\nDates (month/day/year): 01/01/2001 through 01/30/2001\nMissing data: -999\n-END HEADER-\n"
        "YEAR,MO,DY,T2M,RH2M\n", "{t.year},{t.month},{t.day},{a},{b}", "D", ("T2M", "RH2M"), "day",
    ),
    "climate at a glance": (
        "Global Land Temperature\nUnits: Degrees Celsius\nBase Period: 1901-2000\nMissing: -999\nDate,Value,Anomaly\n",
        "{t:%Y%m},{a},{b}", "MS", ("Value", "Anomaly"), "month",
    ),
    "daily summaries": (
        '"STATION","NAME","DATE","TMAX","TMIN"\n', '"USW094728","CENTRAL PARK, NY US","{t:%Y-%m-%d}","{a}","{b}"',
        "D", ("TMAX", "TMIN"), "day",
    ),
    "shares": (
        "Price,Close,High\nTicker,ABC,ABC\nDate,,\n", "{t:%Y-%m-%d},{a},{b}", "B", ("Close", "High"), "working day",
    ),
    "quarters": ("period,gdp,cpi\n", "{t.year} Q{t.quarter},{a},{b}", "QS", ("gdp", "cpi"), "quarter"),
    "year and quarter": (
        '"year","quarter","gdp","cpi"\n', "{t.year},{t.quarter},{a},{b}", "QS", ("gdp", "cpi"), "quarter",
    ),
    "R": ('"a" "b"\n', '"{n}" {a} {b}', "D", ("a", "b"), ""),
    "electrocardiogram": (
        "'Elapsed time','MLII','V5'\n'm:ss.mmm','mV','mV'\n", "'0:{s:06.3f}',{a},{b}", "D", ("MLII", "V5"), "s",
    ),
    "oscilloscope": (
        "Model,DPO2024\nRecord Length,30\nSample Interval,4e-03\n\nTIME,CH1,CH2\n", "{s:.3e},{a},{b}",
        "D", ("CH1", "CH2"), "",
    ),
    "molecular dynamics": (
        '# made by energy\n@    title "Energies"\n@ s0 legend "Potential"\n',
        "   {s:.6f}  {a}  {b}", "D", ("x0", "x1"), "",
    ),
    "measurement file": (
        "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
        "Samples\t30\t30\t\nX0\t0.0\t0.0\t\n***End_of_Header***\t\t\t\nX_Value\tVoltage\tCurrent\tComment\n",
        "{s:.6f}\t{a}\t{b}", "D", ("Voltage", "Current", "Comment"), "",
    ),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout):
    above, row, frequency, names, unit = LAYOUTS[layout]
    rows = [
        row.format(
            t=t, y=t.year + (t.month - 0.5) / 12, a=a, b=b, n=at + 1, s=0.004 * at,
            star="*" if at % 7 == 3 else " ", late="  Provisional" * (at > 27),
        )
        for at, (t, a, b) in enumerate(zip(pd.date_range("2001", periods=30, freq=frequency), A, B, strict=True))
    ]  # fmt: skip
    (tmp_path / "file.txt").write_text(above + "\n".join(rows) + "\n")
    series = jxr.read(tmp_path / "file.txt")
    assert (series.names, series.unit, series.tick.tolist()) == (names, unit, list(range(30)))
    np.testing.assert_allclose(series.values[:, :2], np.column_stack([A, B]), rtol=1e-14)


def test_of_two_tables_the_first_is_read(tmp_path):
    table = lambda title, row: f"{title}\n\nYEAR   {MONTHS}\n" + "".join(f"{year}{row}\n" for year in range(1951, 1960))
    (tmp_path / "soi").write_text(table("   ANOMALY", TWELVE) + "\n" + table("  STANDARDIZED DATA", TWELVE))
    series = jxr.read(tmp_path / "soi")
    np.testing.assert_array_equal(series.values[:, 0], np.tile(B[:12].round(1), 9))
    assert any("STANDARDIZED" in finding for finding in series.findings)


def across(labels, times, cell="{}", separator=","):
    """A header of times, and a row for each of A and B."""
    rows = [[labels[0], *times], [labels[1], *map(cell.format, A)], [labels[2], *map(cell.format, B)]]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def down(row, times):
    return "".join(row.format(t=t, a=a, b=b) + "\n" for t, a, b in zip(times, A, B, strict=True))


YEARS, QUARTERS = range(1990, 2020), pd.period_range("2001", periods=30, freq="Q")
OFFICES = {
    "years across, with an empty country": (
        '"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        + across(["Country Name,Code,Indicator", "a,AAA,GDP", "b,BBB,GDP"], YEARS) + "c,CCC,GDP" + "," * 30,
        "year",
    ),
    "years with codes": (across(["Series", "a", "b"], [f"{year} [YR{year}]" for year in YEARS]), "year"),
    "flags after values": (across(["geo\\TIME", "a", "b"], [f"{t} " for t in QUARTERS], "{} p", "\t"), "quarter"),
    "SDMX": (
        "DATAFLOW,LAST UPDATE,freq,geo,TIME_PERIOD,OBS_VALUE,OBS_FLAG,DECIMALS\n"
        + down("X(1.0),03/04/24 23:00:00,Q,a,{t.year}-Q{t.quarter},{a},,1\n"
               "X(1.0),05/04/24 23:00:00,Q,b,{t.year}-Q{t.quarter},{b},e,2", QUARTERS),
        "quarter",
    ),
    "codes under the names": ("Period,a,b\nCode,CPI.Q.01,CPI.Q.02\n" + down("{t},{a},{b}", QUARTERS), "quarter"),
    "a block of details": (
        "Title,a,b\nUnit,Percent,Index\nFrequency,Quarter,Quarter\nMultiplier:,1,1\nUpdated,2024-01-05,2024-01-05\n"
        "Series ID,IHYQ,ABMI\n" + down("{t},{a},{b}", QUARTERS),
        "quarter",
    ),
    "year and period": (
        "series_id\tyear\tperiod\tvalue\n"
        + down("a \t{t.year}\tM{t.month:02}\t{a}\nb \t{t.year}\tM{t.month:02}\t{b}", QUARTERS.asfreq("M")),
        "quarter",
    ),
    "money": ("Year,a,b\n" + down("{t},€{a},${b}", YEARS).replace("$-", "-$"), "year"),
}  # fmt: skip


@pytest.mark.parametrize("layout", OFFICES)
def test_statistical_offices(tmp_path, layout):
    (tmp_path / "file.csv").write_text(OFFICES[layout][0], encoding="utf-8")
    series = jxr.read(tmp_path / "file.csv")
    assert (series.names, series.unit, series.tick.tolist()) == (("a", "b"), OFFICES[layout][1], list(range(30)))
    np.testing.assert_allclose(series.values, np.column_stack([A, B]), rtol=1e-14)


def test_one_series_in_sdmx(tmp_path):
    (tmp_path / "a.csv").write_text("KEY,TIME_PERIOD,OBS_VALUE,UNIT_MULT,NOTE\n" + down("EXR.A,{t},{a},0,", YEARS))
    np.testing.assert_allclose(jxr.read(tmp_path / "a.csv").values, A[:, None], rtol=1e-14)
