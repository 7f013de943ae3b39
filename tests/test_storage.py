"""Stored files come back exactly, hold no code, and are never half written."""

import dataclasses
import io
import json
import os
import pickle
import sys
import zipfile
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases.records import noisy_record

import jaxresp as jxr
from jaxresp.storage import load, save
from jaxresp.storage._schema import SCHEMAS
from jaxresp.surrogates import VAR, Reservoir, SINDy

FORMAT1 = Path(__file__).parent / "data" / "format1.jaxresp"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stored.jaxresp"


def write(path, value, format=1, **members):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("contents.json", json.dumps({"library": "jaxresp", "format": format, "value": value}))
        for name, content in members.items():
            archive.writestr(name, content)


def opened(path):
    """The stored value, and the archive's other members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("contents.json"))["value"], members


@pytest.mark.parametrize(
    "make",
    [
        lambda: VAR.fit(noisy_record(), draws=4),
        lambda: SINDy.fit(noisy_record(), terms="trigonometric", draws=4),
        lambda: Reservoir.fit(noisy_record(), recurrent=False, draws=4),
        lambda: jxr.linear_response(noisy_record(), 2, draws=20),
        jxr.systems.QuarticChain,
    ],
)
def test_modules_come_back_exactly(path, make):
    save(path, thing := make())
    assert eqx.tree_equal(jxr.load(path), thing)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_has_all_of_its_fields_and_names_no_private_class(name):
    schema = SCHEMAS[name]
    public = [jxr, jxr.rmt, jxr.surrogates, jxr.systems]
    assert name.islower() or any(getattr(package, name, None) is schema.kind for package in public)
    if dataclasses.is_dataclass(schema.kind):
        assert {field.name for field in dataclasses.fields(schema.kind)} == set(schema.attributes.values())
    elif not schema.constructed:
        assert set(schema.kind.__annotations__) == set(schema.attributes.values())


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_gridded_record(path, calendar):
    time = xr.date_range("2000", periods=30, freq="MS", calendar=calendar)
    coordinates = {"time": time, "lat": ("lat", [0.0, 10.0], {"units": "degrees_north"}), "lon": [1, 2, 3]}
    field = xr.DataArray(np.random.default_rng(0).random((30, 2, 3)), coordinates, name="sst", attrs={"units": "K"})
    save(path, record := jxr.Series(field))
    xr.testing.assert_identical(load(path).field, record.field)
    pd.testing.assert_frame_equal(load(path).to_frame(), record.to_frame())


@pytest.mark.parametrize("offset", [0, 1e6])
def test_equations(path, offset):
    record = jxr.Series(noisy_record().values + offset, names=["__import__('os')", "E"])
    save(path, equations := SINDy.fit(record, terms="trigonometric", draws=0).equations())
    assert load(path).text(15) == equations.text(15) and load(path).sympy() == equations.sympy()


def test_a_finding_keeps_its_code(path):
    save(path, finding := jxr.Finding("trend", "A trend in 'x'.", ["x"]))
    for again in (load(path), pickle.loads(pickle.dumps(finding))):
        assert (again, again.code, again.variables) == ("A trend in 'x'.", "trend", ("x",))


def test_edited_contents_are_refused(path):
    save(path, jxr.Series(np.arange(6.0).reshape(3, 2)))
    value, members = opened(path)
    write(path, value, 2, **members)
    assert load(path).names == ("x0", "x1")
    write(path, value, 2, **members | {"1.npy": members["0.npy"]})
    with pytest.raises(jxr.InputError, match="changed after"):
        load(path)
    value["fields"]["dt"] = 2.0
    write(path, value, 2, **members)
    with pytest.raises(jxr.InputError, match="changed after"):
        load(path)
    value, members = opened(FORMAT1)
    dict(value["dict"])["graph"]["fields"]["names"] = {"tuple": ["x", "y", "z"]}
    write(path, value, 1, **members)
    with pytest.raises(jxr.InputError, match="damaged"):
        load(path)


def test_an_analysis_of_dated_rows(path, pair):
    frame = pd.DataFrame(pair[:300], columns=["<b>", "flow [m³/s]"], index=pd.date_range("2000", periods=300))
    save(path, analysis := jxr.analyze(frame, horizon=3, key=jax.random.key(3)))
    again = load(path)
    for part in ("series", "graph", "response"):
        pd.testing.assert_frame_equal(getattr(again, part).to_frame(), getattr(analysis, part).to_frame())
    assert again.findings == analysis.findings and again.settings == analysis.settings
    assert not again.series.values.flags.writeable


def test_plain_values(path):
    values = {"a": [None, True, 2**70, -np.inf, "é", b"\0"], (1, 2): {jxr.Status.BLEW_UP}, "b": np.float32(2)}
    save(path, values)
    assert repr(load(path)) == repr(values)


def test_the_first_format_still_opens():
    stored = load(FORMAT1)
    assert stored["series"].names == stored["graph"].names == ("x", "y")
    np.testing.assert_allclose(stored["response"].value, stored["response value"])
    assert {type(model).__name__ for model in stored["models"]} == {"VAR", "SINDy", "MLP", "Nested", "Reservoir"}
    for model, expected in zip(stored["models"], stored["predictions"], strict=True):
        np.testing.assert_allclose(model.predict(model.record.states), expected, atol=1e-8)


def test_a_field_that_was_added_later_takes_its_default(path):
    value, members = opened(FORMAT1)
    del dict(value["dict"])["graph"]["fields"]["findings"]
    write(path, value, **members)
    assert load(path)["graph"].findings == ()


def test_every_kind_of_file_of_the_first_format_opens_and_is_stored_again(shared, path):
    files = sorted((shared / "data" / "format1").glob("*.jaxresp"))
    assert len(files) > 20
    for file in files:
        save(path, thing := load(file))
        assert repr(load(path)) == repr(thing)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    save(path, 1)
    with pytest.raises(jxr.InputError, match=r"Map\.rule: it is a function"):
        save(path, jxr.Map(lambda x: x / 2, [1.0]))

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(jxr.InputError, match="No space left"):
        save(path, 2)
    assert load(path) == 1 and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["Path", "this.Zen", "save"])
def test_only_the_librarys_classes_are_made(path, name):
    write(path, {"object": name, "fields": {}})
    with pytest.raises(jxr.InputError, match="this release has no"):
        load(path)
    assert "this" not in sys.modules


def test_unusable_files(path):
    with pytest.raises(jxr.InputError, match="No such file"):
        load(path)
    write(path, 1, format=3)
    with pytest.raises(jxr.InputError, match="format 3"):
        load(path)
    np.save(pickled := io.BytesIO(), np.array([{}], object))
    write(path, {"array": 0}, **{"0.npy": pickled.getvalue()})
    with pytest.raises(jxr.InputError, match="damaged"):
        load(path)
    save(path, np.zeros(1000))
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole[:4000] + b"\1" + whole[4001:], b"time,x\n0,1\n"):
        path.write_bytes(damaged)
        with pytest.raises(jxr.InputError, match="damaged"):
            load(path)
