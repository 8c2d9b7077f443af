"""Times a decision and an update among 10 options of 8 features: Vowpal Wabbit's native pass, and Experior from C."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from vowpalwabbit import Workspace

ACTIONS, FEATURES, STEPS = 10, 8, 1000
REPEATS = 50


def step() -> str:
    taken = random.randrange(ACTIONS)
    options = (" ".join(f"{feature}:{random.gauss(0, 1):.2f}" for feature in range(FEATURES)) for _ in range(ACTIONS))
    label = f"0:{random.gauss(0, 1):.2f}:0.1 "
    return "".join(f"{label * (action == taken)}|a {option}\n" for action, option in enumerate(options)) + "\n"


def microseconds(path: Path, *flags: str) -> float:
    """CPU time per step of a pass over the file, which never returns to Python."""
    started = time.process_time()
    Workspace(arg_list=["--cb_explore_adf", "--quiet", "-d", str(path), *flags]).finish()
    return 1e6 * (time.process_time() - started) / (STEPS * REPEATS)


def main() -> None:
    random.seed(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "steps.txt"
        path.write_text("".join(step() for _ in range(STEPS)) * REPEATS)
        text, cached = (min(microseconds(path, *flags) for _ in range(4)) for flags in ([], ["--cache"]))
    print("| learner | µs a step |\n| --- | --- |")
    print(f"| Vowpal Wabbit, from text | {text:.2f} |\n| Vowpal Wabbit, from its cache | {cached:.2f} |", flush=True)
    subprocess.run([sys.argv[1]], check=True)


if __name__ == "__main__":
    main()
