"""Measures what the service adds to the work: request rates, latency and tensor transfers."""

import json
import pathlib
import re
import socket
import statistics
import subprocess
import threading

import harness
import programs
from harness import declare, op
from timing import medians

WRK = ["wrk", "--threads", "1", "--connections", "32", "--duration", "2s"]
SCRIPT = pathlib.Path(__file__).with_name("request.lua")
WRK_ROUNDS = 3
TENSOR_BYTES = 64 << 20
JSON_ELEMENTS = 1 << 20
BINARY = {"Content-Type": harness.SAFETENSORS, "Accept": harness.SAFETENSORS}


def rate(url, body=None):
    posting = ["--script", SCRIPT, url, "--", json.dumps(body)]
    report = subprocess.check_output(WRK + (posting if body else [url]), text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec: +(\S+)", report)[1])


def report_rates(daemon, client):
    artifact = client.compile(programs.affine())["id"]
    cases = {
        "/healthz": ("/healthz",),
        "artifact metadata": (f"/v1/artifacts/{artifact}",),
        "compile, cache hit": ("/v1/compile", programs.affine()),
    }
    for size in (10, 100_000):
        session = client.session(programs.chain(size))
        append = {"ops": [op("relu", ["t5"])]}
        cases[f"tensor metadata, {size} ops"] = (f"{session}/tensors/main/t5",)
        cases[f"one-op append, {size} ops"] = (f"{session}/graphs/main", append)

    rates = {title: [] for title in cases}
    for _ in range(WRK_ROUNDS):
        for title, (path, *body) in cases.items():
            rates[title].append(rate(daemon.url + path, *body))
            if "append" in title:
                client.post(path.replace("graphs/main", "rollback"), {"revision": 1})
    print(f"{'':32}requests/s  of /healthz")
    for title, samples in rates.items():
        share = statistics.median(a / b for a, b in zip(samples, rates["/healthz"]))
        print(f"{title:32}{statistics.median(samples):10.0f}{share:13.2f}")


class BareClient:
    """Sends prepared bytes and reads into one buffer, so that its own share is small."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.buffer = memoryview(bytearray(TENSOR_BYTES + (1 << 20)))

    def prepare(self, method, path, body=b"", headers=None):
        """Returns a function that makes the request, and returns the size of the reply's body."""
        fields = {"Host": "localhost", "Content-Length": len(body), **(headers or {})}
        lines = [f"{method} {path} HTTP/1.1", *(f"{key}: {value}" for key, value in fields.items())]
        request = "\r\n".join([*lines, "", ""]).encode() + body
        return lambda: self.exchange(request)

    def exchange(self, request):
        self.socket.sendall(request)
        received = self.socket.recv_into(self.buffer[:1024])
        head = bytes(self.buffer[:received]).partition(b"\r\n\r\n")[0]
        assert head.startswith(b"HTTP/1.1 2"), bytes(self.buffer[:received])
        size = int(re.search(rb"Content-Length: (\d+)", head)[1])
        receive_all(self.socket, self.buffer[received : len(head) + 4 + size])
        return size


def receive_all(connection, buffer):
    while buffer:
        received = connection.recv_into(buffer)
        assert received, "the connection closed"
        buffer = buffer[received:]


def plain_transfer():
    """Returns a function that moves TENSOR_BYTES from memory to memory over loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = socket.create_connection(listener.getsockname())
        receiver, _ = listener.accept()
    source, target = b"\1" * TENSOR_BYTES, memoryview(bytearray(TENSOR_BYTES))

    def transfer():
        thread = threading.Thread(target=sender.sendall, args=[source])
        thread.start()
        receive_all(receiver, target)
        thread.join()

    return transfer


def report_latency(client, bare):
    run = f"{client.instance(programs.affine())}/run"
    tensors = harness.pack_safetensors({"x": ("F32", [2, 3], range(6))})
    cases = {
        "/healthz": bare.prepare("GET", "/healthz"),
        "one step, JSON": bare.prepare(
            "POST", run, json.dumps({"inputs": programs.AFFINE_INPUTS}).encode()
        ),
        "one step, safetensors": bare.prepare("POST", run, tensors, BINARY),
    }
    print(f"\n{'':30}microseconds")
    for title, seconds in zip(cases, medians(list(cases.values()), 5000)):
        print(f"{title:32}{seconds * 1e6:10.1f}")


def variables_of(client, elements):
    weight = declare("w", [elements], init={"kind": "normal"})
    return client.instance({"variables": [weight]}) + "/variables"


def report_transfers(client, bare):
    large = variables_of(client, TENSOR_BYTES // 4)
    file = client.succeed("GET", large, None, BINARY).body
    small = variables_of(client, JSON_ELEMENTS)
    values = client.get(small)["variables"]
    text = json.dumps({"variables": values}).encode()
    json_out = bare.prepare("GET", small)
    cases = {
        "plain loopback": (plain_transfer(), TENSOR_BYTES),
        "safetensors in": (bare.prepare("PATCH", large, file, BINARY), len(file)),
        "safetensors out": (bare.prepare("GET", large, headers=BINARY), len(file)),
        "JSON in": (bare.prepare("PATCH", small, text), len(text)),
        "JSON out": (json_out, json_out()),
    }
    times = medians([action for action, _ in cases.values()], 15)
    speeds = [size / seconds for (_, size), seconds in zip(cases.values(), times)]
    print(f"\n{'':38}MB/s  of loopback")
    for title, speed in zip(cases, speeds):
        print(f"{title:32}{speed / 1e6:10.0f}{speed / speeds[0]:13.2f}")


def main():
    with harness.Daemon(checked=False) as daemon, daemon.client() as client:
        report_rates(daemon, client)
        bare = BareClient(daemon.port)
        report_latency(client, bare)
        report_transfers(client, bare)


if __name__ == "__main__":
    main()
