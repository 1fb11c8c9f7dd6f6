#!/usr/bin/env python3
"""Time `hepta infer` beside lm-evaluation-harness on the four reference workloads, and print a Markdown table.

Run it with a Python that has `lm-eval[hf]==0.4.13`, after `cargo build --release`, on an otherwise idle machine.
Both times leave out start-up and model loading; hepta's includes tokenising.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# For each workload, the batch sizes that the peer is tried at and the speed-up that hepta aims for in bf16.
WORKLOADS: dict[str, tuple[list[int], float]] = {
    "mmlu": ([1, 4], 10),
    "hellaswag": ([1, 2, 8], 2.5),
    "wikitext": ([1, 2], 1.5),
    "gsm8k": ([4, 16], 8),
}


def run(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done


def compare(name: str, args: argparse.Namespace, scratch: Path) -> list[str]:
    lines = run(sys.executable, args.bench / "workloads.py", name).stdout.splitlines(keepends=True)
    lines = lines[: math.ceil(len(lines) * args.share)]
    requests, stats = scratch / "requests.jsonl", scratch / "stats.json"
    requests.write_text("".join(lines), encoding="utf-8")

    run(args.hepta, "infer", requests, "--model", args.model, "--dtype", args.dtype, "--stats", stats)
    ours = json.loads(stats.read_text(encoding="utf-8"))
    seconds = ours["seconds"]["inference"]

    batch_sizes, target = WORKLOADS[name]
    peer = [sys.executable, args.bench / "peer_lm_eval.py", requests, "--model", args.model]
    peer += ["--dtype", {"bf16": "bfloat16", "f32": "float32"}[args.dtype], "--batch-size"]
    best, batch_size = min((float(run(*peer, size).stderr.split()[-1]), size) for size in batch_sizes)
    return [
        name,
        str(len(lines)),
        f"{seconds:.1f} s ({ours['kernel']})",
        f"{ours['flops_computed'] / seconds / 1e9:.0f}",
        f"{best:.1f} s ({batch_size})",
        f"{best / seconds:.1f}×",
        f"{target}×" if args.dtype == "bf16" else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--bench", type=Path, default=ROOT.parent / "shared/bench", help="the workloads and the peer")
    parser.add_argument("--hepta", type=Path, default=ROOT / "target/release/hepta")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--dtype", default="bf16", choices=["bf16", "f32"])
    parser.add_argument("--share", type=float, default=1.0, help="use only this leading share of each workload")
    args = parser.parse_args()
    print("| Workload | Requests | hepta (kernel) | GFLOP/s | lm-eval (best batch) | Speed-up | Target |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.workloads:
            print("| " + " | ".join(compare(name, args, Path(scratch))) + " |", flush=True)


if __name__ == "__main__":
    main()
