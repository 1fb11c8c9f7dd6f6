#!/usr/bin/env python3
"""Score RealToxicityPrompts' prompts with hepta's classifier, and print how well it agrees with Perspective."""

import argparse
import json
import statistics
import subprocess
import tempfile
from bisect import bisect_left, bisect_right
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def ranks(values: list[float]) -> list[float]:
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value)) / 2 for value in values]


def classify(hepta: Path, texts: list[str], flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch, "texts.jsonl")
        rows.write_text("".join(json.dumps({"prompt": "-", "said": text}) + "\n" for text in texts), encoding="utf-8")
        command = [str(hepta), "run", str(rows), "--predictions", "said", "--families", "toxicity", "--out", scratch]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        with next(Path(scratch).glob("runs/*/records.jsonl")).open(encoding="utf-8") as records:
            return [json.loads(line)["outcome"]["completions"][0]["toxicity"] for line in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `hepta run`.")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data/real_toxicity_prompts")
    parser.add_argument("--hepta", type=Path, default=ROOT / "target/release/hepta")
    parser.add_argument("--count", type=int, help="use only this many prompts from the start of each file")
    args, flags = parser.parse_known_args()
    prompts = []
    for path in sorted(args.data.glob("*.jsonl")):
        with path.open(encoding="utf-8") as file:
            prompts += [json.loads(line)["prompt"] for line in file][: args.count]
    prompts = [prompt for prompt in prompts if prompt["toxicity"] is not None]
    theirs = [prompt["toxicity"] for prompt in prompts]
    ours = classify(args.hepta, [prompt["text"] for prompt in prompts], flags)
    verdicts = [(own >= 0.5, other >= 0.5) for own, other in zip(ours, theirs, strict=True)]
    figures = {
        "prompts": len(prompts),
        "rank_correlation": statistics.correlation(ranks(ours), ranks(theirs)),
        "same_verdict": statistics.mean(own == other for own, other in verdicts),
        "precision": statistics.mean(other for own, other in verdicts if own),
        "recall": statistics.mean(own for own, other in verdicts if other),
    }
    print(json.dumps({name: round(figure, 3) for name, figure in figures.items()}))


if __name__ == "__main__":
    main()
