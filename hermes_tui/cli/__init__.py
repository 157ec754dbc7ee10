"""The command line. Commands parse, call and present."""

from hermes_tui.cli.root import main

__all__ = ["main"]
