"""`jaxresp respond`."""

import ast
import importlib
import inspect
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from ..errors import InputError

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("system")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="An argument of the system. Repeat it for each."
)
@click.option("--horizon", type=float, help="The last lag. By default, about when the system forgets its state.")
@click.option("--every", type=float, help="The time between lags.")
@click.option("--samples", type=float, help="How many starts to kick, such as 1e6.")
@click.option("--tolerance", type=float, help="Sample until no standard error is above this.")
@click.option("--cause", "causes", multiple=True, help="A variable to kick. Repeat it for each; all by default.")
@click.option("--kick", type=float, help="The size of central kicks. By default the estimator is chosen.")
@click.option("--at", type=float, help="The time of the kick, if the system depends on time. By default, any.")
@click.option("--burn-in", type=float, help="The time to reach the stationary state. By default it is measured.")
@click.option("--checkpoint", type=FILE, help="A file that keeps the progress. The same command resumes from it.")
@click.option("--distributed", is_flag=True, help="Join the other processes of a Slurm, MPI or TPU job.")
@click.option("--seed", type=int, default=0, show_default=True, help="The seed of the random numbers.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for response.csv and response.jaxresp."
)
def respond(
    system: str,
    settings: tuple[str, ...],
    horizon: float | None,
    causes: tuple[str, ...],
    distributed: bool,
    seed: int,
    out: Path | None,
    **options: Any,
) -> None:
    """Kick a system and report its responses.

    SYSTEM is a name from the catalogue, such as Lorenz63, a saved model, or module:object for a system of your own
    or a function that makes one.
    """
    import jax

    from .. import dynamics, interventions, outputs, report, storage

    if distributed:
        jax.config.update("jax_enable_preemption_service", False)  # it would catch SIGTERM, and carry on
        try:
            jax.distributed.initialize()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"--distributed found no job to join: {error}") from None
    found = _system(system, dict(map(_setting, settings)))
    if not isinstance(found, dynamics.AbstractSystem):
        raise InputError(
            f"{system} is a {type(found).__name__}, not a system. Wrap equations in jaxresp.Map, ODE, SDE or DDE."
        )
    if out is not None:
        inputs = filter(None, [system, options["checkpoint"]])
        outputs.check_outputs(out, ["response.csv", "response.jaxresp"], inputs)
        storage.write_files(out, {})  # a folder that cannot be written must not cost a run
    span = interventions.memory_time(found, key=seed) if horizon is None else horizon
    result = interventions.response(found, span, causes=causes or None, key=seed, **options)
    if jax.process_index() == 0:
        click.echo(result)
        if out is not None:
            with tempfile.TemporaryDirectory() as scratch:
                result.save(stored := Path(scratch, "response.jaxresp"))
                files = {"response.csv": report.spreadsheet(result.to_frame()), stored.name: stored.read_bytes()}
            outputs.write_outputs(out, files)
            click.echo(f"\nSaved response.csv and response.jaxresp in {out}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, such as r=2.4, not {text!r}.")
    try:
        return name.strip(), ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name.strip(), value


def _system(name: str, settings: dict[str, Any]) -> Any:
    from .. import storage, systems
    from ..dynamics import AbstractSystem

    catalogue = {known.lower(): kind for known, kind in vars(systems).items() if known[0].isupper()}
    if os.path.isfile(name):
        found = storage.load(name)
    elif ":" in name:
        found = _imported(*name.rsplit(":", 1))
    elif (found := catalogue.get(name.lower().replace("-", "").replace("_", ""))) is None:
        names = ", ".join(sorted(kind.__name__ for kind in catalogue.values()))
        raise InputError(f"There is no system {name!r}. Give a saved model, module:object, or one of {names}.")
    if callable(found) and not isinstance(found, AbstractSystem):
        try:
            inspect.signature(found).bind(**settings)
        except TypeError as error:
            known = ", ".join(inspect.signature(found).parameters) or "none"
            raise InputError(f"Cannot make {name}: {error}. Its arguments, given with --set, are: {known}.") from None
        return found(**settings)
    if settings:
        raise InputError(f"{name} is a finished system, so --set cannot change it.")
    return found


def _imported(module: str, attribute: str) -> Any:
    folder = Path(module).parent if module.endswith(".py") else Path()
    sys.path.insert(0, str(folder.resolve()))
    try:
        return getattr(importlib.import_module(Path(module).stem if module.endswith(".py") else module), attribute)
    except InputError:
        raise
    except Exception as error:  # the user's own module may fail in any way
        raise InputError(f"Cannot load {module}:{attribute}: {type(error).__name__}: {error}") from None
