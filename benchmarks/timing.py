"""Timing a call beside its baseline, and printing one row of a table."""

import time
import tracemalloc


def seconds(call, repeats=5):
    """The fastest of a few runs, after one that warms up. Slow calls run once more only."""
    return in_turns([call], repeats, budget=2)[0]


def in_turns(calls, repeats=7, budget=10):
    """As `seconds` for each call. They take turns, so that a slow spell of the machine meets them all."""
    rounds = []
    while len(rounds) <= repeats and (len(rounds) < 2 or sum(map(sum, rounds)) < budget):
        rounds.append([once(call) for call in calls])
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def once(call):
    """The seconds of one run."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def extra_megabytes(call):
    """The most memory that NumPy and numba held at once during the call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def compare(job, ours, baseline_name, baseline, target=None):
    """Time both, and print how many times faster we are."""
    our_time, their_time = in_turns([ours, baseline])
    compare_times(job, our_time, baseline_name, their_time, target)


def compare_times(job, our_time, baseline_name, their_time, target=None):
    """Print how many times faster we were."""
    ratio = their_time / our_time
    verdict = "" if target is None else _verdict(f"{target:.3g}x", ratio >= target)
    print(f"{job:<52}{our_time:8.3f} s  {baseline_name:<32}{their_time:8.3f} s {ratio:7.1f}x{verdict}", flush=True)


def report(job, value, unit, limit=None):
    """Print a figure that should stay under `limit`."""
    verdict = "" if limit is None else _verdict(f"under {limit:g} {unit}", value < limit)
    print(f"{job:<52}{value:8.3f} {unit}{verdict}", flush=True)


def _verdict(target, met):
    return f"  (target {target}: {'met' if met else 'MISSED'})"
