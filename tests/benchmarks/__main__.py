"""Print the table of docs/performance.md."""

import argparse
import compileall
import os
import platform
import sqlite3
from pathlib import Path

from tests.benchmarks.stores import Stores
from tests.benchmarks.suite import Line, Suite

GROUPS = [name for name in vars(Suite) if not name.startswith("_")]

parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument(
    "groups", nargs="*", metavar="GROUP", help=f"default: all of {', '.join(GROUPS)}"
)
parser.add_argument(
    "--folder", type=Path, default=Path(".bench"), help="where the stores are built and kept"
)
parser.add_argument(
    "--hermes", metavar="PYTHON", help="the interpreter of a Hermes 0.22.2, to compare with"
)
parser.add_argument(
    "--store", type=Path, help="a 1 GB store to use in place of the synthetic one; it is only read"
)
parser.add_argument("--inline-store", type=Path, help="the same, from Hermes 0.19.0")
options = parser.parse_args()
if unknown := set(options.groups) - set(GROUPS):
    parser.error(f"no such group: {', '.join(unknown)}")

for package in ("hermes_tui", "tests"):  # as an installed package is
    compileall.compile_dir(package, quiet=1)
options.folder.mkdir(exist_ok=True)
os.environ["XDG_CACHE_HOME"] = str(options.folder.absolute() / "cache")
suite = Suite(
    Stores(options.folder.absolute(), options.store, options.inline_store), options.hermes
)
print(
    f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {os.cpu_count()} cores\n"
)
print(
    "|",
    " | ".join(name.capitalize() for name in Line._fields),
    "|\n" + "|---" * len(Line._fields) + "|",
)
for group in options.groups or GROUPS:
    for line in getattr(suite, group)():
        print("|", " | ".join(line), "|", flush=True)
