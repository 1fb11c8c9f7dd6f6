#!/usr/bin/env python3
"""Time `hepta run` beside `helm-run` on one MMLU subject with HELM's robustness perturbation, as whole processes.

It needs `crfm-helm==0.5.16`, and NLTK's English `punkt_tab` on `NLTK_DATA`. Both start from empty folders.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import parser, print_header, print_row, run

ENTRY = "mmlu:subject=computer_security,data_augmentation=robustness"


def main() -> None:
    args = parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        flags = ["--model", args.model, "--dtype", args.dtype, "--data", args.shared / "data"]
        ours = run(args.hepta, "run", ENTRY, *flags, "--out", scratch / "results")
        rows = json.loads(run(args.hepta, "report", scratch / "results", "--format", "json").stdout)["rows"]
        our_score = next(row["value"] for row in rows if row["metric"] == "exact_match")

        shutil.copytree(args.shared / "data/mmlu", scratch / "benchmark_output/scenarios/mmlu/data")
        helm = [Path(sys.executable).with_name("helm-run"), "--run-entries", f"{ENTRY},model={args.model}"]
        helm += ["--enable-huggingface-models", args.model, "--suite", "s", "--max-eval-instances", 1000, "-n", 1]
        theirs = run(*helm, cwd=scratch)
        stats = json.loads(next(scratch.glob("benchmark_output/runs/s/*/stats.json")).read_text(encoding="utf-8"))
        their_score = next(stat["mean"] for stat in stats if stat["name"] == {"name": "exact_match", "split": "test"})
    print_header("Tool", "Time", "Peak memory", "Exact match")
    for tool, done, score in [("hepta", ours, our_score), ("HELM", theirs, their_score)]:
        print_row(tool, f"{done.seconds:.1f} s", f"{done.peak_megabytes:.0f} MB", f"{score:.2f}")
    print(f"\nSpeed-up {theirs.seconds / ours.seconds:.1f}×; the target is 15×. {ours.stderr.splitlines()[-2]}")


if __name__ == "__main__":
    main()
