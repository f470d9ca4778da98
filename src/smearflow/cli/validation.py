"""The command that compares a store with manual counts."""

from typer import Typer

commands = Typer()
