"""Run mutmut on all mutants of the code named in pyproject.toml, or on a seeded sample: python -m tests.mutate [N]."""

import random
import subprocess
import sys
from collections import Counter

MUTMUT = [sys.executable, "-m", "mutmut"]


def outcomes():
    lines = subprocess.check_output([*MUTMUT, "results", "--all", "true"], text=True).splitlines()
    return dict(line.strip().split(": ") for line in lines if ": " in line)


def main(sample=None, *options):
    subprocess.run(
        [*MUTMUT, "run", "no.such.mutant"], capture_output=True
    )  # only writes the mutants
    names = sorted(outcomes())
    chosen = random.Random(0).sample(names, int(sample)) if sample else names
    subprocess.run([*MUTMUT, "run", *options, *(chosen if sample else ())], check=True)
    found = outcomes()
    print(*(name for name in sorted(chosen) if found[name] == "survived"), sep="\n")
    print(
        f"Of {len(chosen)} out of {len(names)} mutants: {dict(Counter(found[name] for name in chosen))}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
