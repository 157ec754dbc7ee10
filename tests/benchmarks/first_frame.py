"""Start the browser on a store whose sizes are cached, or with no argument an empty app; exit at the first frame."""

import os
import sys


def browser(store):
    from hermes_tui.cli import main, start

    def run_app(workspace):
        from hermes_tui.ui.app import HermesApp

        HermesApp.on_ready = lambda app: os._exit(
            not (app.screen.table.count and app.catalog.sizes.usages)
        )
        HermesApp(workspace).run(headless=True, size=(120, 36))

    start._run_app = run_app
    sys.stdout.isatty = lambda: True
    main(["--db", store])


def empty_app():
    from textual.app import App

    class Probe(App):
        def on_ready(self):
            os._exit(0)

    Probe().run(headless=True, size=(120, 36))


if __name__ == "__main__":
    browser(sys.argv[1]) if sys.argv[1:] else empty_app()
