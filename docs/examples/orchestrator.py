#!/usr/bin/env python3
"""Runs a learning-rate sweep on a graphkiln daemon, with the standard library alone.

    orchestrator.py [--url http://127.0.0.1:8470] [--budget BYTES] [--steps N] [--checkpoints DIR]

It finds the largest batch that fits the budget, and trains one instance for each rate. Stop it or
the daemon at any moment and start it again: no step is lost to a retry, and none is taken twice.
If the daemon has lost an instance, training resumes from the checkpoint file.
GRAPHKILN_TOKEN is sent if it is set.
"""

import argparse
import http.client
import json
import math
import os
import pathlib
import time
import urllib.error
import urllib.request
from typing import Any

Json = dict[str, Any]

SAFETENSORS = "application/x-safetensors"
RATES = (0.001, 0.01, 0.1)
HIDDEN = 64
STEPS_PER_CHECKPOINT = 50
ATTEMPTS = 8
WORTH_RETRYING = (429, 503)  # The queue is full; the daemon is stopping.


class Refusal(Exception):
    """A problem document. Its `code` is stable, so a program can act on it."""

    def __init__(self, problem: Json) -> None:
        super().__init__(problem["detail"])
        self.code: str = problem["code"]


class Daemon:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method: str, path: str, body: bytes | None, media_type: str) -> bytes:
        """Tries again when a reply is lost, so each request must be safe to repeat."""
        headers = {**self.headers, "Content-Type": media_type, "Accept": media_type}
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        for attempt in range(ATTEMPTS):
            try:
                with urllib.request.urlopen(request, timeout=600) as reply:
                    return bytes(reply.read())
            except urllib.error.HTTPError as error:
                if error.code not in WORTH_RETRYING:
                    raise Refusal(json.load(error)) from None
                failure: Exception = error
            except (OSError, http.client.HTTPException) as error:
                failure = error
            time.sleep(0.05 * 2**attempt)
        raise ConnectionError(f"{method} {self.url}{path}: {failure}")

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        encoded = None if body is None else json.dumps(body).encode()
        return dict(json.loads(self.send(method, path, encoded, "application/json")))

    def post_unless(self, code: str, path: str, body: Json) -> Json | None:
        """None if it is refused with this code."""
        try:
            return self.call("POST", path, body)
        except Refusal as refusal:
            if refusal.code != code:
                raise
            return None


def model(batch: int, rate: float, budget: int) -> Json:
    """One training step of a network that learns y = sin(3x). It draws its own batches."""

    def op(name: str, inputs: list[str | int], output: str, **attrs: Any) -> Json:
        return {"op": name, "inputs": inputs, "outputs": [output], "attrs": attrs}

    def weight(name: str, shape: list[int], std: float) -> Json:
        init = {"kind": "normal", "std": std}
        return {"name": name, "dtype": "float32", "shape": shape, "init": init}

    return {
        "variables": [
            weight("w1", [1, HIDDEN], 2),
            weight("b1", [HIDDEN], 1),
            weight("w2", [HIDDEN, 1], 1 / math.sqrt(HIDDEN)),
        ],
        "ops": [
            op("random_uniform", [], "x", shape=[batch, 1], dtype="float32", low=-1, high=1),
            op("mul", ["x", 3], "angle"),
            op("sin", ["angle"], "y"),
            op("matmul", ["x", "w1"], "projected"),
            op("add", ["projected", "b1"], "shifted"),
            op("tanh", ["shifted"], "hidden"),
            op("matmul", ["hidden", "w2"], "guess"),
            op("sub", ["guess", "y"], "miss"),
            op("mul", ["miss", "miss"], "squared"),
            op("mean", ["squared"], "loss"),
            {"op": "minimize", "inputs": ["loss"], "attrs": {"optimizer": "adam", "lr": rate}},
        ],
        "outputs": ["loss"],
        "options": {"memory_budget_bytes": budget},
    }


def largest_batch(daemon: Daemon, budget: int) -> int:
    """Doubles, and then bisects. A dry run allocates nothing and stores nothing."""

    def fits(batch: int) -> bool:
        document = model(batch, RATES[0], budget)
        return daemon.post_unless("over_budget", "/v1/compile?dry_run=true", document) is not None

    fitting, too_large = 0, 1
    while fits(too_large):
        fitting, too_large = too_large, 2 * too_large
    while too_large - fitting > 1:
        middle = (fitting + too_large) // 2
        fitting, too_large = (middle, too_large) if fits(middle) else (fitting, middle)
    return fitting


class Trial:
    """One instance. Its name comes from its artifact, so a later process finds it again."""

    def __init__(self, daemon: Daemon, document: Json, checkpoints: pathlib.Path) -> None:
        self.daemon = daemon
        self.artifact: str = daemon.call("POST", "/v1/compile", document)["id"]
        self.name = f"sweep-{self.artifact[:16]}"
        self.path = f"/v1/instances/{self.name}"
        self.file = checkpoints / f"{self.name}.safetensors"

    def step(self) -> int:
        return int(self.daemon.call("GET", self.path)["step"])

    def start(self) -> None:
        """A conflict means that an earlier attempt, or an earlier process, made the instance."""
        creation = f"/v1/instances?id={self.name}"
        self.daemon.post_unless("conflict", creation, {"artifact": self.artifact})
        if self.step() == 0 and self.file.exists():
            # The file holds the optimizer's state and the step too.
            self.daemon.send("PATCH", f"{self.path}/variables", self.file.read_bytes(), SAFETENSORS)

    def checkpoint(self) -> None:
        """On the daemon's disk, and in a file of our own that is never half written."""
        self.daemon.call("POST", f"{self.path}/save")
        partial = self.file.with_suffix(".partial")
        with partial.open("wb") as file:
            file.write(self.daemon.send("GET", f"{self.path}/variables", None, SAFETENSORS))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.file)

    def train(self, last_step: int) -> None:
        """With if_step, a repeat of a run that did happen is a conflict, and not a second run."""
        while (step := self.step()) < last_step:
            steps = min(STEPS_PER_CHECKPOINT, last_step - step)
            run = f"{self.path}/run?if_step={step}&steps={steps}&keep=last"
            self.daemon.post_unless("conflict", run, {})
            self.checkpoint()

    def loss(self) -> float:
        """From a snapshot for inference, so that measuring takes no training step."""
        overrides = {"options": {"inference": True}}
        snapshot = self.daemon.call("POST", f"{self.path}/snapshot", overrides)["id"]
        outputs = self.daemon.call("POST", f"/v1/artifacts/{snapshot}/run")["outputs"]
        return float(outputs["loss"]["data"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a learning-rate sweep.")
    parser.add_argument("--url", default="http://127.0.0.1:8470")
    parser.add_argument("--budget", type=int, default=1 << 20, help="bytes that a step may hold")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--checkpoints", type=pathlib.Path, default=pathlib.Path("checkpoints"))
    arguments = parser.parse_args()
    daemon = Daemon(arguments.url, os.environ.get("GRAPHKILN_TOKEN"))

    batch = largest_batch(daemon, arguments.budget)
    if batch == 0:
        raise SystemExit(f"no batch fits in {arguments.budget} bytes")
    print(f"the largest batch in {arguments.budget} bytes is {batch}")

    arguments.checkpoints.mkdir(parents=True, exist_ok=True)
    losses = {}
    for rate in RATES:
        trial = Trial(daemon, model(batch, rate, arguments.budget), arguments.checkpoints)
        trial.start()
        first_step = trial.step()
        trial.train(arguments.steps)
        losses[rate] = trial.loss()
        print(f"rate {rate}: steps {first_step} to {trial.step()}, loss {losses[rate]:.6g}")
    print(f"the best rate is {min(losses, key=losses.__getitem__)}")


if __name__ == "__main__":
    try:
        main()
    except (Refusal, ConnectionError) as failure:
        raise SystemExit(str(failure)) from None
