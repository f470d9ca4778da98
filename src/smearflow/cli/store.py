"""The commands that look after a store."""

from typer import Typer

commands = Typer()
