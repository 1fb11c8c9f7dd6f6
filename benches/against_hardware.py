#!/usr/bin/env python3
"""Measure hepta against the machine's limits and against itself, and print Markdown. It needs no peer."""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import bench, infer, parser, print_header, print_row, run, write_lines, write_workload

SMALLEST_GRID = ["--prompt-tokens", 1, "--output-tokens", 1, "--batch-sizes", 1, "--repeats", 1]


def peak(args: argparse.Namespace, scratch: Path) -> None:
    """The share of the measured peak on each scoring workload, and where the time goes."""
    machines, requests = [bench(args, *SMALLEST_GRID)["machine"] for _ in range(3)], scratch / "requests.jsonl"
    limit = max(machine["peak_flops"][args.dtype] for machine in machines)
    bandwidth = max(machine["bytes_per_second"] for machine in machines)
    print(f"Peak {limit / 1e9:.0f} GFLOP/s, memory {bandwidth / 1e9:.1f} GB/s\n")
    print_header("Workload", "TFLOP", "Time", "Share of peak", "Peak memory", "Products", "Attention", "Other")
    for name in ["mmlu", "hellaswag", "wikitext"]:
        write_workload(args, name, args.share, requests)
        stats, done = infer(args, requests)
        seconds, parts, flops = stats["seconds"]["inference"], stats["seconds_by_operation"], stats["flops_computed"]
        products = sum(parts[part] for part in ["key_value", "query", "output", "expand", "contract", "head"])
        shares = [
            f"{part / seconds:.0%}" for part in [products, parts["attention"], seconds - products - parts["attention"]]
        ]
        memory = f"{done.peak_megabytes:.0f} MB"
        print_row(name, f"{flops / 1e12:.2f}", f"{seconds:.1f} s", f"{flops / seconds / limit:.0%}", memory, *shares)


def threads(args: argparse.Namespace, scratch: Path) -> None:
    requests = scratch / "requests.jsonl"
    write_workload(args, "hellaswag", args.share / 8, requests)

    def seconds(count: int) -> float:
        return float(infer(args, requests, "--threads", count)[0]["seconds"]["inference"])

    print(f"Two threads against one: {statistics.median(seconds(1) / seconds(2) for _ in range(5)):.2f}×")


def start(args: argparse.Namespace, scratch: Path) -> None:
    write_lines(scratch / "request.jsonl", [{"prompt": "Hello", "max_tokens": 1}])
    seconds = statistics.median(infer(args, scratch / "request.jsonl", "--offline")[1].seconds for _ in range(5))
    print(f"A whole process that generates one token: {seconds:.2f} s")


def scaling(args: argparse.Namespace, scratch: Path) -> None:
    """Every family on ten times the instances; and the sum of the phases against a clock outside the process."""
    print_header("Instances", "Time", "Peak memory", "Phases ÷ wall clock")
    for count in [2000, 20000]:
        sums = [(number * 7919 % 90_000 + 10_000, number % 9) for number in range(count)]
        rows = ({"question": f"{a} plus {b}?", "answer": str(a + b)} for a, b in sums)
        write_lines(scratch / "sums.jsonl", rows)
        flags = ["--model", args.model, "--dtype", args.dtype, "--shots", 0, "--max-tokens", 1]
        done = run(args.hepta, "run", scratch / "sums.jsonl", *flags, "--out", scratch / str(count))
        command = json.loads(next(scratch.glob(f"{count}/commands/*.json")).read_text(encoding="utf-8"))
        share = sum(command["seconds"].values()) / done.seconds
        print_row(count, f"{done.seconds:.1f} s", f"{done.peak_megabytes:.0f} MB", f"{share:.1%}")


def fit(args: argparse.Namespace, _scratch: Path) -> None:
    """The latency fit against real requests, timed one by one, that its probe never saw."""
    print_header("Entry", "Instances", "Median latency", "Median error of three fits")
    entries = [
        "mmlu:subject=anatomy",
        "gsm",
        "bold:num_outputs=1",
        "blimp:phenomenon=island_effects,paradigm=adjunct_island",
    ]
    for entry in entries:
        flags = ["--data", args.shared / "data", "--max-instances", 8]
        cells = [bench(args, entry, *flags)["cells"][0] for _ in range(3)]
        latency = statistics.median(cell["latency"]["median"] for cell in cells)
        errors = ", ".join(f"{cell['fit_error']:.1%}" for cell in cells)
        print_row(entry, cells[0]["latency"]["n"], f"{latency * 1000:.0f} ms", errors)


CHECKS: dict[str, Callable[[argparse.Namespace, Path], None]] = {
    check.__name__: check for check in [peak, threads, start, scaling, fit]
}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("checks", nargs="*", default=list(CHECKS), help=", ".join(CHECKS))
    flags.add_argument("--share", type=float, default=1.0, help="use only this leading share of each workload")
    flags.add_argument("--kernel", default="auto")
    args = flags.parse_args()
    os.environ["HEPTA_KERNEL"] = args.kernel
    for name in args.checks:
        with tempfile.TemporaryDirectory() as scratch:
            CHECKS[name](args, Path(scratch))
        print()


if __name__ == "__main__":
    main()
