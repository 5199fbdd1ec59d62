"""Turns the figures in a folder into the tables and the chart of docs/performance.md.

It reads workloads.json and limits.json there, and writes tables.md and performance.svg.
"""

import json
import math
import pathlib
import statistics
import sys

import workloads
from compare import lead

PEERS = {
    "xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "torch": "PyTorch",
    "inductor": "torch.compile",
}
GROUPS = {"Reference": workloads.REFERENCE, "Other": workloads.architectures.WORKLOADS}


def milliseconds(seconds):
    return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"


def table(header, rows):
    lines = [header, ["-", *["-:"] * (len(header) - 1)], *rows]
    return "".join("| " + " | ".join(line) + " |\n" for line in lines)


def nearest_limit(figures, limits):
    """The least time that the FLOPs, or one pass over the weights, could take."""
    is_cached = figures["weight_traffic"] <= limits["cache_bytes"] * 1.05
    rate = limits["cache_rate" if is_cached else "memory_rate"]
    floors = {"FMA": figures["flops"] / limits["flops"], "memory": figures["weight_traffic"] / rate}
    kind = max(floors, key=floors.get)
    return f"{floors[kind] / figures['step']['graphkiln']:.0%} {kind}"


def step_table(results, limits):
    rows = []
    for title, names in GROUPS.items():
        for name in names:
            step = results[name]["step"]
            times = [milliseconds(step.get(system)) for system in ("graphkiln", *PEERS)]
            rows.append(
                [f"`{name}`", *times, f"{lead(step):.2f}x", nearest_limit(results[name], limits)]
            )
        mean = statistics.geometric_mean(lead(results[name]["step"]) for name in names)
        rows.append([f"**{title}: geometric mean**", *[""] * 5, f"**{mean:.2f}x**", ""])
    return table(["Step, ms", "graphkiln", *PEERS.values(), "Lead", "Of the limit"], rows)


def compile_table(results):
    rows = []
    for name, figures in results.items():
        times, first = figures["compile"], figures["first"]
        row = [f"`{name}`", milliseconds(times["graphkiln"])]
        for peer in ("xla", "onnxruntime"):
            ratio = times.get(peer, 0) / times["graphkiln"]
            row.append(
                f"{milliseconds(times[peer])} ({ratio:.{0 if ratio >= 10 else 1}f}x)"
                if ratio
                else ""
            )
        best = min((first[peer] for peer in PEERS if peer in first), default=None)
        rows.append([*row, milliseconds(first.get("graphkiln")), milliseconds(best)])
    return table(
        ["Compile, ms", "graphkiln", "XLA", "ONNX Runtime", "First result", "Best peer's"], rows
    )


def chart(results):
    """One bar a workload, from 1x, on a logarithmic axis."""
    names = [name for group in GROUPS.values() for name in group]
    origin, octave, row_height = 200, 90, 20
    height = row_height * (len(names) + 2)
    parts = [f'<rect width="700" height="{height}" fill="white"/>']
    for power in range(6):
        x = origin + power * octave
        parts.append(f'<path d="M{x} 20V{height - 10}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="14" text-anchor="middle">{2**power}x</text>')
    for row, name in enumerate(names):
        ratio, y = lead(results[name]["step"]), row_height * (row + 1) + 6
        end = origin + octave * math.log2(ratio)
        colour = "#2a6fb0" if ratio >= 1 else "#c0392b"
        parts.append(f'<text x="130" y="{y + 11}" text-anchor="end">{name}</text>')
        parts.append(f'<path d="M{origin} {y + 7}H{end:.0f}" stroke="{colour}" stroke-width="14"/>')
        parts.append(f'<text x="{max(end, origin) + 5:.0f}" y="{y + 11}">{ratio:.2f}x</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" width="700"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


def main():
    folder = pathlib.Path(sys.argv[1])
    results, limits = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("workloads", "limits")
    )
    (folder / "tables.md").write_text(step_table(results, limits) + "\n" + compile_table(results))
    (folder / "performance.svg").write_text(chart(results))
    print(f"Wrote tables.md and performance.svg in {folder}.")


if __name__ == "__main__":
    main()
