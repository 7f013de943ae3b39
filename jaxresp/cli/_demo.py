"""`jaxresp demo`."""

from pathlib import Path

import click

from ._files import REPORT_FILES, check_out

ROWS, EVERY, HORIZON = 30_000, 0.1, 3.0


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="jaxresp-demo",
    show_default=True,
    help="The folder for the report and its tables.",
)
def demo(out: Path) -> None:
    """Analyse a simulated record, and show the truth beside the estimate."""
    from ..analysis import analyze
    from ..interventions import response, simulate
    from ..systems import QuarticChain

    check_out(out, REPORT_FILES)
    system = QuarticChain(dt=0.01)
    click.echo(
        f"Three particles in a chain, x - y - z, each in a double well. We record {ROWS:,} rows and push nothing.\n"
    )
    analysis = analyze(simulate(system, (ROWS - 1) * EVERY, every=EVERY), horizon=HORIZON)
    analysis.save(out)
    true_links = ", ".join(f"{link['cause']} -> {link['effect']}" for link in system.graph.links().to_dict("records"))
    click.echo(f"{analysis}\n\nThe true links: {true_links}\n\nIf I push x by 1, what happens to y?")
    table = analysis.response.select(causes=["x"], effects=["y"]).to_frame()[["lag", "value", "low", "high"]]
    table["truth"] = response(system, HORIZON, every=EVERY, causes=["x"], samples=100_000).value[:, 1, 0]
    click.echo(table.iloc[[2, 5, 10, 15, 20, 30]].to_string(index=False, float_format="{:.3f}".format))
    click.echo(f"\nOpen {out / 'report.html'} to see every response.")
