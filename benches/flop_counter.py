#!/usr/bin/env python3
"""Check hepta's FLOPs against PyTorch's `FlopCounterMode`, for scoring and for decoding. It needs transformers.

PyTorch multiplies every query by every key and projects every row to the vocabulary, so the masked pairs and the
unread rows are taken off its count. So is the product by which some models make their rotary angles.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from harness import infer, parser, print_header, print_row, write_lines
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForCausalLM

CONTEXT, SCORED, GENERATED = 70, 12, 9
TOKENS = list(range(10, 10 + CONTEXT + SCORED))


def count(model: Any, prompt: list[int], read: int, further_steps: int) -> tuple[int, int]:
    """Return PyTorch's count, and how much of it hepta leaves out."""
    with FlopCounterMode(display=False) as counter:
        output = model(torch.tensor([prompt]), use_cache=True)
        for _ in range(further_steps):
            output = model(torch.tensor([[10]]), past_key_values=output.past_key_values)
    config, rows = model.config, len(prompt)
    query_width = config.num_attention_heads * getattr(config, "head_dim", 0) or config.hidden_size
    masked = 4 * query_width * config.num_hidden_layers * rows * (rows - 1) // 2
    unread = 2 * config.hidden_size * config.vocab_size * (rows - read)
    by_module = counter.get_flop_counts().items()
    angles = sum(sum(counts.values()) for module, counts in by_module if module.endswith(".rotary_emb"))
    return counter.get_total_flops(), masked + unread + angles


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32, attn_implementation="eager")
    context, scored = TOKENS[:CONTEXT], TOKENS[CONTEXT:]
    cases: dict[str, tuple[dict[str, Any], tuple[int, int]]] = {
        "scoring": ({"context": context, "continuations": [scored]}, count(model, TOKENS[:-1], SCORED, 0)),
        "decoding": (
            {"prompt": context, "max_tokens": GENERATED, "ignore_eos": True},
            count(model, context, 1, GENERATED - 1),
        ),
    }
    print_header("Request", "PyTorch", "Left out", "hepta", "Difference")
    differences = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (request, (theirs, left_out)) in cases.items():
            write_lines(Path(scratch, "request.jsonl"), [request])
            ours = infer(args, Path(scratch, "request.jsonl"))[0]["flops"]
            differences.append(ours - (theirs - left_out))
            print_row(name, theirs, left_out, ours, differences[-1])
    sys.exit(any(differences))


if __name__ == "__main__":
    main()
