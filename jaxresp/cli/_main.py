"""The command's entry: one clear line for every failure that a user can cause."""

import os
import sys
from collections.abc import Sequence

import click

from ..errors import InputError, NumericalError
from ._analyze import analyze
from ._demo import demo
from ._equations import equations
from ._plan import plan
from ._respond import respond

CACHE_BYTES = 200_000_000


@click.group(
    commands=[analyze, demo, equations, plan, respond], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="jaxresp")
def jaxresp() -> None:
    """If I push x, what happens to y, when, and how sure can I be?"""
    import platformdirs

    # JAX reads these when it is imported. The user's own settings win.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # a cap would evict the entries of a cache that is not ours
        os.environ["JAX_COMPILATION_CACHE_DIR"] = platformdirs.user_cache_dir("jaxresp")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        jaxresp.main(arguments, prog_name="jaxresp", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except (InputError, NumericalError) as error:
        _fail(str(error), 2)
    except click.Abort:
        _fail("Interrupted.", 130)


def _fail(message: str, status: int) -> None:
    click.echo(f"jaxresp: {' '.join(message.split())}", err=True)
    sys.exit(status)
