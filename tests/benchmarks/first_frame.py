"""Exit at the first frame: of the browser on a store, or with no argument of an empty app."""

import os
import sys
from functools import partialmethod


def browser(store):
    from hermes_tui.cli import main, start

    def exit_if_sized(app):
        has_sizes = app.screen.table.count and app.catalog.sizes.usages
        os._exit(0 if has_sizes else 1)

    def without_a_terminal():
        from hermes_tui.ui.app import HermesApp

        HermesApp.on_ready = exit_if_sized
        HermesApp.run = partialmethod(HermesApp.run, headless=True, size=(120, 36))

    start._require_terminal = without_a_terminal
    sys.stdout.isatty = lambda: True
    main(["--db", store])


def empty_app():
    from textual.app import App

    class Probe(App):
        def on_ready(self):
            os._exit(0)

    Probe().run(headless=True, size=(120, 36))


if __name__ == "__main__":
    if sys.argv[1:]:
        browser(sys.argv[1])
    else:
        empty_app()
