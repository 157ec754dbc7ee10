"""Print the table of docs/performance.md. Each group builds the stores that it needs, once."""

import argparse
import compileall
import os
import platform
import sqlite3
from pathlib import Path

from tests.benchmarks import beside_hermes, browser, jobs, reading
from tests.benchmarks.bench import Bench, Line
from tests.benchmarks.stores import Stores

GROUPS = {
    group.__name__: group
    for module in (reading, browser, jobs, beside_hermes)
    for group in module.GROUPS
}


def parse_options():
    listed = "\n".join(f"  {name:<23}{group.__doc__}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="make bench",
        description=__doc__,
        epilog=f"groups:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help="default: all")
    add("--folder", type=Path, default=Path(".bench"), help="where the stores are built and kept")
    add("--hermes", metavar="PYTHON", help="the interpreter of a Hermes 0.22.2")
    add("--release", type=Path, help="the source of an earlier hermes-tui, to compare with")
    add("--runs", type=int, help="of each measurement, in place of the group's own number")
    add("--store", type=Path, help="a 1 GB store to use in place of ours; it is only read")
    add("--inline-store", type=Path, help="the same, from Hermes 0.19.0")
    options = parser.parse_args()
    unknown = set(options.groups) - set(GROUPS)
    if unknown:
        parser.error(f"no such group: {', '.join(unknown)}")
    return options


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    options = parse_options()
    for package in ("hermes_tui", "tests"):  # as an installed package is
        compileall.compile_dir(package, quiet=1)
    folder = options.folder.absolute()
    folder.mkdir(exist_ok=True)
    for name in ("CACHE", "CONFIG", "STATE"):
        os.environ[f"XDG_{name}_HOME"] = str(folder / name.lower())
    stores = Stores(folder, options.store, options.inline_store)
    bench = Bench(stores, options.hermes, options.release, options.runs)

    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{versions}, {os.cpu_count()} cores\n")
    print_row(name.capitalize() for name in Line._fields)
    print_row("---" for _ in Line._fields)
    for name in options.groups or GROUPS:
        for line in GROUPS[name](bench):
            print_row(line)


main()
