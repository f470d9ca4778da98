"""The command that builds the shipped networks."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

commands = Typer()


@commands.command()
def build_network(
    network: Annotated[str, Argument(metavar="NETWORK", help="segmentation, classifier or red-shapes.")],
    data: Annotated[Path, Argument(metavar="DATA", help="A folder with one folder per data set.")],
    out: Annotated[Path, Option(metavar="DIR", help="Takes the network, its checkpoints and its MLflow run.")],
    steps: Annotated[int | None, Option(metavar="N", help="Training steps. Default: as shipped.")] = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="SET", help="Learn nothing from this set. May be repeated.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="The classifier without teachers, for a CPU.")] = False,
) -> None:
    """Train one of the shipped networks again. Needs the `train` extra."""
    from smearflow.cli.running import started

    with started(None, None, None) as (terminal, _):
        from smearflow.flows.build_networks import build_network

        terminal.say(f"Wrote {build_network(network, data, out, steps, leave_out, quick)}")
