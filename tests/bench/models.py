"""Times models exported from PyTorch on graphkiln, which imports them, and on ONNX Runtime.

A ratio above 1 means that graphkiln is ahead.
"""

import argparse
import os
import pathlib
import sys
import tempfile

import numpy as np
import onnxruntime
from measure import median_rounds, step_timer
from service import Client, daemon_url

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "conformance"))
import onnx_models  # noqa: E402
import torch_models  # noqa: E402

IMAGE = {"batch": 1, "pixels": 224}
TEXT = {"batch": 1, "tokens": 128, "width": 512, "layers": 4}
SIZES = {"resnet18": IMAGE, "mobilenet_v3": IMAGE, "bert": TEXT, "gpt2": TEXT, "llama": TEXT}


def load(client, files):
    """Import and compile. Return the path of an instance."""
    body = onnx_models.multipart(*(("file", name, data) for name, data in files.items()))
    session = client.json("POST", "/v1/onnx", body, onnx_models.MULTIPART)["id"]
    artifact = client.json("POST", f"/v1/sessions/{session}/compile")["id"]
    client.bytes("DELETE", f"/v1/sessions/{session}")
    return "/v1/instances/" + client.json("POST", "/v1/instances", {"artifact": artifact})["id"]


def measure(name, client):
    model, inputs = getattr(torch_models, name)(**SIZES[name])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        instance = load(client, torch_models.export(model, inputs, folder))
        peer = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    inputs = {key: x.numpy() for key, x in inputs.items()}

    def run(steps):
        return client.run(f"{instance}/run?steps={steps}&keep=last", inputs)

    (actual,), (expected,) = run(2).values(), peer.run(None, inputs)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    timers = {
        "graphkiln": step_timer(run, batched=True),
        "onnxruntime": step_timer(lambda: peer.run(None, inputs), batched=False),
    }
    times = median_rounds(timers)
    client.bytes("DELETE", instance)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a running daemon; otherwise one is started")
    parser.add_argument("names", nargs="*", default=list(SIZES))
    args = parser.parse_args()
    with daemon_url(args.url) as url:
        for name in args.names:
            times = measure(name, Client(url))
            cells = "  ".join(f"{system} {seconds * 1e3:.4g}" for system, seconds in times.items())
            lead = times["onnxruntime"] / times["graphkiln"]
            print(f"{name:18} step     ms   {cells}  => {lead:.2f}x", flush=True)


if __name__ == "__main__":
    main()
