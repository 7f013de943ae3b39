"""`jaxresp plan`."""

import functools
from typing import Any

import click

from ..errors import InputError
from ._files import reads_record


@click.command()
@click.option("--size", type=int, help="The number of variables, if there is no pilot file.")
@click.option("--connectivity", type=float, help="The mean number of links into a variable.")
@click.option(
    "--eps", type=float, help="The share of a variable renewed in a step, and a link's weight.  [default: 0.1]"
)
@click.option(
    "--kind",
    type=click.Choice(["acyclic", "rescaled"]),
    default="acyclic",
    show_default=True,
    help="Links in one direction, or weaker ones with cycles.",
)
@click.option("--auc", type=float, help="The wanted area under the ROC curve.")
@click.option("--detection", type=float, help="The wanted share of links found.  [default: 0.8]")
@click.option("--fdr", type=float, help="The expected share of false links among those found.  [default: 0.05]")
@click.option("--false-positive", type=float, help="In place of --fdr, the share of absent links that are found.")
@click.option("--samples", type=int, help="The samples that you have: say what they reach.")
@click.option("--penalty", type=float, help="The ridge penalty. By default, the best.")
@click.option("--lag", type=int, default=1, show_default=True, help="The steps between cause and effect.")
@click.option(
    "--links",
    type=click.Choice(["paths", "direct"]),
    default="paths",
    show_default=True,
    help="Count every pair that a kick reaches within the lag, or direct links alone.",
)
@click.option(
    "--record/--pairs",
    default=None,
    help="Samples are the rows of one record, or independent pairs.  [default: --record with a pilot]",
)
@click.option("--seed", "key", type=int, default=0, show_default=True, help="The seed of the random numbers.")
@functools.partial(reads_record, required=False)
def plan(pilot: Any, **settings: Any) -> None:
    """Say how much data it takes to find a network's links, from a pilot FILE or from the network's size."""
    if (pilot is None) == (settings["size"] is None) or (pilot is None and settings["connectivity"] is None):
        raise InputError("Give a pilot file, or else --size and --connectivity.")
    from ..analysis import _plan

    click.echo(_plan.plan(pilot, **settings))
