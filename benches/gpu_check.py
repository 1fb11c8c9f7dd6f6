#!/usr/bin/env python3
"""Check hepta against transformers on a GPU, and time both, on a random 1B Llama. It needs no network.

The tokenizer is trained on the workloads' own text, and both sides are given token ids. transformers gets what a good
harness gives it: one pass for all of an item's one-token options, batches sorted by length, the head on scored rows
only, and its best batch size. The exit code is 1 if the answers disagree.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from harness import infer, parser, print_header, print_row, write_lines, write_workload
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM

TARGETS = {"mmlu": 5, "wikitext": 1}
BATCH_SIZES = [4, 16, 32]
SHAPE = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
# For each token in f32. In bf16, hepta's error may be twice transformers' own.
TOLERANCE = 1e-4
Request = dict[str, Any]


def make_model(args: argparse.Namespace, texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=args.vocabulary, initial_alphabet=alphabet, special_tokens=["<|end|>"])
    tokenizer.train_from_iterator(texts, trainer)
    sizes = {"num_hidden_layers": args.layers, "vocab_size": args.vocabulary, "max_position_embeddings": 8192}
    config = AutoConfig.for_model("llama", **SHAPE, **sizes, tie_word_embeddings=True, bos_token_id=0, eos_token_id=0)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(args.model)
    tokenizer.save(str(args.model / "tokenizer.json"))
    return tokenizer


def score(model: Any, requests: list[Request], batch_size: int) -> list[float]:
    """Each continuation's mean log-probability for a token."""
    pairs = [(request["context"], own) for request in requests for own in request["continuations"]]
    readers: dict[tuple[int, ...], list[int]] = {}
    for index, (context, own) in enumerate(pairs):
        readers.setdefault(tuple(context + own[:-1]), []).append(index)
    inputs, means = sorted(readers, key=len), {}
    for start in range(0, len(inputs), batch_size):
        batch = inputs[start : start + batch_size]
        padded = [[*tokens, *[0] * (len(batch[-1]) - len(tokens))] for tokens in batch]
        hidden = model.model(torch.tensor(padded, device=model.device), use_cache=False).last_hidden_state
        for row, tokens in enumerate(batch):
            longest = max(len(pairs[index][1]) for index in readers[tokens])
            logprobs = model.lm_head(hidden[row, len(tokens) - longest : len(tokens)]).float().log_softmax(-1)
            for index in readers[tokens]:
                own = torch.tensor(pairs[index][1], device=model.device)
                means[index] = logprobs[-len(own) :].gather(1, own[:, None]).mean()
    return list(torch.stack([means[index] for index in range(len(pairs))]).tolist())


def theirs(args: argparse.Namespace, requests: list[Request], dtype: Any) -> tuple[list[float], float]:
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype).to(args.device.replace("metal", "mps"))
    score(model, requests[:2], 1)
    tries = []
    for batch_size in BATCH_SIZES if dtype == torch.bfloat16 else BATCH_SIZES[:1]:
        start = time.perf_counter()
        tries.append((score(model, requests, batch_size), time.perf_counter() - start))
    return min(tries, key=lambda each: each[1])


def ours(args: argparse.Namespace, path: Path, dtype: str) -> tuple[list[float], float]:
    """The time includes the first launch of each kernel, which transformers' leaves out."""
    stats, done = infer(argparse.Namespace(**vars(args) | {"dtype": dtype}), path, "--device", args.device)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    pairs = (pair for each in answers for pair in zip(each["logprobs"], each["continuation_tokens"], strict=True))
    return [logprob / tokens for logprob, tokens in pairs], stats["seconds"]["inference"]


def errors(got: list[float], exact: list[float]) -> list[float]:
    return [abs(own - other) for own, other in zip(got, exact, strict=True)]


def compare(args: argparse.Namespace, name: str, requests: list[Request], path: Path) -> bool:
    write_lines(path, requests)
    exact, (rounded, their_seconds) = theirs(args, requests, torch.float32)[0], theirs(args, requests, torch.bfloat16)
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    worst, (own, seconds) = max(errors(ours(args, path, "f32")[0], exact)), ours(args, path, "bf16")
    error, their_error = (statistics.mean(errors(each, exact)) for each in [own, rounded])
    times = [f"{seconds:.2f} s", f"{their_seconds:.2f} s", f"{their_seconds / seconds:.1f}×", f"{TARGETS[name]}×"]
    print_row(name, f"{worst:.1e}", f"{error:.1e} ({their_error:.1e})", *times)
    return worst < TOLERANCE and error < 2 * their_error


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--device", default="cuda", help="cuda, cuda:N, metal or cpu")
    flags.add_argument("--layers", type=int, default=16)
    flags.add_argument("--vocabulary", type=int, default=128_256)
    flags.add_argument("--share", type=float, default=1.0, help="use only this leading share of each workload")
    args = flags.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as scratch:
        args.model, path, workloads = Path(scratch, "model"), Path(scratch, "requests.jsonl"), {}
        for name in TARGETS:
            write_workload(args, name, args.share, path)
            workloads[name] = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        everything = [request for requests in workloads.values() for request in requests]
        tokenizer = make_model(args, [each["context"] + "".join(each["continuations"]) for each in everything])
        for request in everything:
            request["context"] = tokenizer.encode(request["context"]).ids or [0]
            request["continuations"] = [tokenizer.encode(text).ids for text in request["continuations"]]
        columns = ["Largest f32 error", "Mean bf16 error (transformers')", "hepta", "transformers", "Speed-up"]
        print_header("Workload", *columns, "Target on an H100")
        sys.exit(not all([compare(args, name, requests, path) for name, requests in workloads.items()]))


if __name__ == "__main__":
    main()
