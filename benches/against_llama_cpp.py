#!/usr/bin/env python3
"""Time hepta beside llama.cpp, in tokens a second.

Build llama.cpp's `llama-bench` and `llama-batched-bench` with `GGML_NATIVE=ON`, and convert the same model with its
`convert_hf_to_gguf.py --outtype bf16`. It is tried with flash attention on and off, and its best counts. The two
take turns, since a shared machine drifts, and each figure is the median of the rounds.

With `--quantised`, both run the GGUF file itself, such as one from `llama-quantize`.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from harness import bench, infer, parser, print_header, print_row, run, write_lines

PROMPT, OUTPUT, SHARED_PROMPT, STREAMS = 512, 64, 700, [16, 64]
ROUNDS, REPEATS = 3, 3


def our_streams(args: argparse.Namespace, streams: int, requests: Path) -> float:
    """The time of the shared prompt is taken off, as llama.cpp's is."""

    def seconds(tokens: int) -> float:
        prompts = ([*range(100, 100 + SHARED_PROMPT), 1000 + stream] for stream in range(streams))
        write_lines(requests, ({"prompt": prompt, "max_tokens": tokens, "ignore_eos": True} for prompt in prompts))
        return float(infer(args, requests)[0]["seconds"]["inference"])

    return streams * OUTPUT / (seconds(1 + OUTPUT) - seconds(1))


def ours(args: argparse.Namespace) -> list[float]:
    alone = ["--batch-sizes", 1, "--repeats", REPEATS]
    prompt = bench(args, "--prompt-tokens", PROMPT, "--output-tokens", 1, *alone)["cells"][0]
    decoding = bench(args, "--prompt-tokens", 1, "--output-tokens", OUTPUT, *alone)["cells"][0]
    with tempfile.TemporaryDirectory() as scratch:
        batched = max(our_streams(args, streams, Path(scratch, "requests.jsonl")) for streams in STREAMS)
    return [prompt["prompt_tokens_per_second"], decoding["output_tokens_per_second"], batched]


def theirs(args: argparse.Namespace, flash: str) -> list[float]:
    common = ["-m", args.gguf, "-t", os.cpu_count(), "-fa", flash]
    prompt, decoding = json.loads(
        run(args.llama / "llama-bench", *common, "-p", PROMPT, "-n", OUTPUT, "-r", REPEATS, "-o", "json").stdout
    )
    lengths = ["-npp", SHARED_PROMPT, "-ntg", OUTPUT, "-npl", ",".join(map(str, STREAMS)), "-c", 8192]
    lines = run(
        args.llama / "llama-batched-bench", *common, *lengths, "-pps", "-kvu", "--output-format", "jsonl"
    ).stdout
    batched = max(json.loads(line)["speed_tg"] for line in lines.splitlines() if line.startswith("{"))
    return [statistics.median(prompt["samples_ts"]), statistics.median(decoding["samples_ts"]), batched]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("llama", type=Path, help="the folder of llama.cpp's programs")
    flags.add_argument("gguf", type=Path)
    flags.add_argument("--quantised", action="store_true")
    args = flags.parse_args()
    if args.quantised:
        args.model, args.dtype = args.gguf, "auto"
    rounds = [(ours(args), [*map(max, theirs(args, "on"), theirs(args, "off"))]) for _ in range(ROUNDS)]
    own_rates, best = (
        [statistics.median(rates) for rates in zip(*side, strict=True)] for side in zip(*rounds, strict=True)
    )
    names = [f"{PROMPT}-token prompt", "One stream decoding", f"Best of 16 or 64 streams after {SHARED_PROMPT} shared"]
    print_header("Tokens a second", "hepta", "llama.cpp", "Speed-up", "Target")
    for name, own, other, target in zip(
        names, own_rates, best, ["1.8×", "1×", ""] if args.quantised else ["2×", "1.2×", "4×"], strict=True
    ):
        print_row(name, f"{own:.0f}", f"{other:.0f}", f"{own / other:.2f}×", target)


if __name__ == "__main__":
    main()
