"""The command line. Commands parse, call and present; each imports its work when it runs, to keep start-up short."""

from hermes_tui.cli.root import main

__all__ = ["main"]
