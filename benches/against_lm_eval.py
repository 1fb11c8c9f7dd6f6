#!/usr/bin/env python3
"""Time `hepta infer` beside lm-evaluation-harness on the four reference workloads, and print a Markdown table.

It needs `lm-eval[hf]==0.4.13`. Both times leave out start-up and model loading, and include tokenising.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import infer, parser, print_header, print_row, run, write_workload

# For each workload, the batch sizes that the peer is tried at and the speed-up that hepta aims for in bf16.
WORKLOADS: dict[str, tuple[list[int], float]] = {
    "mmlu": ([1, 4], 16),
    "hellaswag": ([2, 8], 3.7),
    "wikitext": ([1, 2], 2.2),
    "gsm8k": ([16, 32], 15),
}


def compare(name: str, args: argparse.Namespace, requests: Path) -> None:
    count = write_workload(args, name, args.share, requests)
    stats, ours = infer(args, requests)
    seconds, (batch_sizes, target) = stats["seconds"]["inference"], WORKLOADS[name]
    peer = [sys.executable, args.shared / "bench/peer_lm_eval.py", requests, "--model", args.model]
    peer += ["--dtype", {"bf16": "bfloat16", "f32": "float32"}[args.dtype], "--batch-size"]
    tries = [(run(*peer, size), size) for size in batch_sizes]
    best, size, megabytes = min((float(done.stderr.split()[-1]), size, done.peak_megabytes) for done, size in tries)
    print_row(
        name,
        count,
        f"{seconds:.1f} s, {ours.peak_megabytes:.0f} MB",
        f"{best:.1f} s, {megabytes:.0f} MB ({size})",
        f"{best / seconds:.1f}×",
        f"{target}×" if args.dtype == "bf16" else "",
    )


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    flags.add_argument("--share", type=float, default=1.0, help="use only this leading share of each workload")
    args = flags.parse_args()
    print_header("Workload", "Requests", "hepta", "lm-eval (best batch)", "Speed-up", "Target")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.workloads:
            compare(name, args, Path(scratch, "requests.jsonl"))


if __name__ == "__main__":
    main()
