"""Compares the latency of hits and writes on a small store and a large one, side by side."""

import argparse
import concurrent.futures
import contextlib
import json
import random

import harness
import programs
from timing import medians

FILLERS = 16
REPEATS = 1000


class Subject:
    def __init__(self, stack, count):
        self.daemon = stack.enter_context(harness.Daemon(checked=False))
        self.count = count
        with concurrent.futures.ThreadPoolExecutor(FILLERS) as pool:
            self.ids = sum(pool.map(self.fill, range(FILLERS)), [])
        self.client = stack.enter_context(self.daemon.client())
        self.chance = random.Random(0)
        self.written = []

    def fill(self, first):
        with self.daemon.client() as client:
            seeds = range(first, self.count, FILLERS)
            return [client.compile(programs.affine(seed))["id"] for seed in seeds]

    def hit_repeatedly(self):
        assert self.client.compile(programs.affine(0))["cached"]

    def hit_at_random(self):
        """The daemon remembers recent bodies. A new spelling makes both sizes look it up."""
        document = programs.affine(self.chance.randrange(self.count))
        spacing = "".join(self.chance.choices(" \t\n", k=20))
        assert self.client.compile(json.dumps(document) + spacing)["cached"]

    def read_at_random(self):
        self.client.get(f"/v1/artifacts/{self.chance.choice(self.ids)}/document")

    def write(self):
        artifact = self.client.compile(programs.affine(self.count + len(self.written)))
        assert not artifact["cached"]
        self.written.append(artifact["id"])

    def delete(self):
        self.client.delete(f"/v1/artifacts/{self.written.pop()}")


MEASUREMENTS = {
    "cache hit, one document": "hit_repeatedly",
    "cache hit, any document": "hit_at_random",
    "source of any artifact": "read_at_random",
    "compile and commit": "write",
    "delete": "delete",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--artifacts", type=int, default=100_000)
    counts = 100, parser.parse_args().artifacts
    with contextlib.ExitStack() as stack:
        # The large one first, or the small one's connection would idle while it fills.
        large, small = (Subject(stack, count) for count in reversed(counts))
        print(f"{'median microseconds, with':28}{counts[0]:10}{counts[1]:10}     ratio")
        for title, method in MEASUREMENTS.items():
            few, many = medians([getattr(small, method), getattr(large, method)], REPEATS)
            print(f"{title:28}{few * 1e6:10.0f}{many * 1e6:10.0f}{many / few:10.2f}")


if __name__ == "__main__":
    main()
