"""Time placelab's runtime beside its peers, from Python. Exits with 1 if a target is missed."""

import argparse
import json
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from libraries import ARRAY_LIBRARIES, LIBRARIES, THREADS, VERSIONS, Call, with_numpy
from limits import LIMITS
from workloads import WORKLOADS, Workload

ROUNDS = 3
TURN_SECONDS = 0.1


def settle() -> None:
    """Wait until no library's threads spin."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def turn_us(call: Call) -> float:
    """The median of as many batches as fit in a turn, after one to wake the threads."""
    settle()
    timer = timeit.Timer(call)
    first = timer.timeit(1)
    count = max(1, int(0.002 / (first if first > TURN_SECONDS else timer.timeit(1))))
    times, end = [first] * (first > TURN_SECONDS), time.perf_counter() + TURN_SECONDS
    while first <= TURN_SECONDS and time.perf_counter() < end:
        times.append(timer.timeit(count) / count)
    return 1e6 * statistics.median(times)


def measure(workload: Workload, runs: int) -> dict[str, Any]:
    inputs = workload.inputs()
    expected = with_numpy(workload, [x.astype(np.float64) for x in inputs])()
    calls = {name: make(workload, inputs) for name, make in LIBRARIES.items()}
    for name, call in calls.items():
        np.testing.assert_allclose(np.reshape(call(), expected.shape), expected, 1e-5, err_msg=name)
    peers = [
        name for name in list(calls)[1:] if not (workload.graphs_only and name in ARRAY_LIBRARIES)
    ]
    fastest = "the fastest graph runtime" if workload.graphs_only else "the fastest peer"
    rivals = {fastest: (peers, workload.target)}
    if workload.name in LIMITS:
        name, make, target = LIMITS[workload.name]
        calls[name], rivals[name] = make(inputs), ([name], target)

    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(runs):
        rounds = [[turn_us(call) for call in calls.values()] for _ in range(ROUNDS)]
        for name, turns in zip(calls, zip(*rounds, strict=True), strict=True):
            samples[name].append(statistics.median(turns))
    targets = []
    for against, (names, target) in rivals.items():
        ratios = [
            ours / min(samples[name][run] for name in names)
            for run, ours in enumerate(samples["placelab"])
        ]
        targets.append({"against": against, "ratio": statistics.median(ratios), "target": target})
    return {"workload": workload.name, "samples_us": samples, "targets": targets}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/peers", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="only the workloads with one of these in their name"
    )
    parser.add_argument("--runs", type=int, default=5, help="a ratio is the median of this many")
    parser.add_argument("-o", "--output", type=Path, help="a result file, for the report")
    args = parser.parse_args()
    results, missed = [], False
    for workload in WORKLOADS:
        if args.names and not any(name in workload.name for name in args.names):
            continue
        results.append(result := measure(workload, args.runs))
        times = (
            f"{name} {statistics.median(all):,.1f}" for name, all in result["samples_us"].items()
        )
        print(f"{workload.name}, measured in µs: {', '.join(times)}")
        for against, ratio, target in map(dict.values, result["targets"]):
            missed |= ratio > target
            verdict = ", MISSED" * (ratio > target)
            print(f"  {ratio:.3f} of {against}; the target is {target:.3g}{verdict}", flush=True)
    if args.output:
        listing = subprocess.check_output([sys.executable, "-m", "placelab", "devices", "--json"])
        machine = {
            "CPU": json.loads(listing)["devices"][0]["description"],
            "Threads": THREADS,
            **VERSIONS,
        }
        partial = args.output.with_name(args.output.name + ".partial")
        partial.write_text(
            json.dumps({"format": 1, "machine": machine, "peers": results}, indent=1) + "\n"
        )
        partial.replace(args.output)
    sys.exit(missed)


if __name__ == "__main__":
    main()
