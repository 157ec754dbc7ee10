"""Run mutmut on the code named in pyproject.toml: on all mutants, or on a seeded sample of N.

python -m tests.mutate [N]
"""

import random
import subprocess
import sys
from collections import Counter

MUTMUT = [sys.executable, "-m", "mutmut"]


def outcomes():
    lines = subprocess.check_output([*MUTMUT, "results", "--all", "true"], text=True).splitlines()
    return dict(line.strip().split(": ") for line in lines if ": " in line)


def main(sample=None, *options):
    # This only writes the mutants.
    subprocess.run([*MUTMUT, "run", "no.such.mutant"], capture_output=True)
    names = sorted(outcomes())
    chosen = random.Random(0).sample(names, int(sample)) if sample else names
    subprocess.run([*MUTMUT, "run", *options, *(chosen if sample else ())], check=True)
    results = outcomes()
    for name in sorted(chosen):
        if results[name] == "survived":
            print(name)
    tally = Counter(results[name] for name in chosen)
    print(f"Of {len(chosen)} out of {len(names)} mutants: {dict(tally)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
