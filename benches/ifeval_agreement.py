#!/usr/bin/env python3
"""Compare hepta's IFEval verdicts on a real model's responses with lm-eval's. It needs `lm-eval[ifeval]==0.4.13`."""

import json
import tempfile
from collections import Counter
from pathlib import Path

from harness import parser, run
from langdetect import DetectorFactory
from lm_eval.tasks.ifeval.utils import process_results


def main() -> None:
    args, DetectorFactory.seed = parser(__doc__).parse_args(), 0
    with tempfile.TemporaryDirectory() as out:
        flags = ["--model", args.model, "--data", args.shared / "data", "--max-tokens", 200, "--families", "accuracy"]
        run(args.hepta, "run", "ifeval", *flags, "--out", out)
        lines = next(Path(out).glob("runs/*/records.jsonl")).read_bytes().splitlines()
    differing: Counter[str] = Counter()
    for record in map(json.loads, lines):
        text = record["outcome"]["completions"][0]["text"]
        theirs = process_results({"key": 0, "prompt": record["input"], **record["extra"]}, [text])
        for kind in ["strict", "loose"]:
            verdicts = theirs[f"inst_level_{kind}_acc"]
            if abs(sum(verdicts) / len(verdicts) - record["scores"][f"ifeval_{kind}_accuracy"]) > 1e-9:
                differing[kind] += 1
                print(json.dumps([record["id"], kind, verdicts, record["extra"], text]))
    print(f"Of {len(lines)} prompts, {differing['strict']} differ when strict and {differing['loose']} when loose.")


if __name__ == "__main__":
    main()
