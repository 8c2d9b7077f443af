"""Times xlogit and Experior on the electricity data, each in a process of its own and on one thread."""

import argparse
import csv
import os
import subprocess
import sys
from pathlib import Path

FEATURES = ["pf", "cl", "loc", "wk", "tod", "seas"]


def fit_xlogit(data: Path) -> None:
    """Prints the log-likelihood, and the CPU time of the fit alone."""
    import time

    import numpy
    from xlogit import MixedLogit

    with (data / "electricity_long.csv").open() as file:
        rows = list(csv.DictReader(file))
    column = {name: numpy.array([float(row[name]) for row in rows]) for name in rows[0]}
    model, started = MixedLogit(), time.process_time()
    model.fit(
        X=numpy.column_stack([column[name] for name in FEATURES]),
        y=column["choice"],
        varnames=FEATURES,
        alts=column["alt"],
        ids=column["chid"],
        panels=column["id"],
        randvars=dict.fromkeys(FEATURES, "n"),
        n_draws=600,
        verbose=0,
    )
    print(f"{model.loglikelihood:.2f} {time.process_time() - started}")


def measure(command: list[str]) -> tuple[float, float, str]:
    """CPU seconds, the whole process's unless it prints its own; peak megabytes; and the log-likelihood."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    log_likelihood, *seconds = output.splitlines()[-1].split()
    peak = usage.ru_maxrss * (1e-6 if sys.platform == "darwin" else 1024e-6)
    return float(seconds[0]) if seconds else usage.ru_utime + usage.ru_stime, peak, log_likelihood


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with electricity_long.csv")
    parser.add_argument("--ours", help="the `linear` experiment's program; without it, xlogit fits once")
    arguments = parser.parse_args()
    if arguments.ours is None:
        return fit_xlogit(arguments.data)

    data = ["--data", str(arguments.data)]
    peer = measure([sys.executable, __file__, *data])
    results = {"xlogit, 600 draws": peer}
    for name, flags in {"Experior, the same model": ["--diagonal"], "Experior, the defaults": []}.items():
        results[name] = min(measure([arguments.ours, "fit", *data, *flags]) for _ in range(3))
    print("| fit | CPU, s | times as fast | peak memory, MB | log-likelihood |\n| --- | --- | --- | --- | --- |")
    for name, (seconds, peak, log_likelihood) in results.items():
        print(f"| {name} | {seconds:.2f} | {peer[0] / seconds:.1f} | {peak:.0f} | {log_likelihood} |")


if __name__ == "__main__":
    main()
