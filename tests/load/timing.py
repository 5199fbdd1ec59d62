"""What the load scripts share."""

import statistics
import time


def medians(actions, repeats):
    """Each action's median time in seconds. They take turns, so noise falls on all alike."""
    times = [[] for _ in actions]
    for _ in range(repeats):
        for action, samples in zip(actions, times):
            start = time.perf_counter()
            action()
            samples.append(time.perf_counter() - start)
    return [statistics.median(samples) for samples in times]
