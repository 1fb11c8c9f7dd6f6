#!/usr/bin/env python3
"""Check GGUF at real sizes without real weights: llama.cpp's vocabularies, and the memory of a 7B Q4_K_M model.

It needs `gguf`, llama.cpp's source folder and 4 GB of disk. The exit code is 1 if a text is tokenised otherwise.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy
from gguf import GGMLQuantizationType as Kind
from harness import infer, parser, print_header, print_row, write_lines

VOCABULARIES = ["llama-spm", "phi-3", "llama-bpe", "qwen2", "gpt-2"]
# Where each block keeps its 16-bit scales, which must be finite.
SCALES = {Kind.Q4_K: slice(0, 4), Kind.Q6_K: slice(208, 210)}


def write_llama(target: Path, vocabulary: Path, layers: int, width: int, inner: int) -> None:
    """Random blocks in Q4_K_M's mix: Q6_K for the head, and for half the value and down projections."""
    writer, random = gguf.GGUFWriter(target, "llama", use_temp_file=True), numpy.random.default_rng(0)
    fields = gguf.GGUFReader(vocabulary).fields
    for name, field in fields.items():
        if name.startswith("tokenizer.ggml."):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_block_count(layers)
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(width // 128)
    writer.add_layer_norm_rms_eps(1e-5)

    def add(name: str, rows: int, depth: int, kind: Kind = Kind.Q4_K) -> None:
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(256, size=(rows, depth // weights, size), dtype=numpy.uint8)
        blocks[..., SCALES[kind]].view(numpy.float16)[:] = 1e-4
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)

    norms = ["output_norm"]
    add("token_embd", len(fields["tokenizer.ggml.tokens"].data), width)
    add("output", len(fields["tokenizer.ggml.tokens"].data), width, Kind.Q6_K)
    for layer in range(layers):
        finer = Kind.Q6_K if layer % 2 else Kind.Q4_K
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        for name, rows in {"attn_q": width, "attn_k": width, "attn_output": width, "ffn_gate": inner}.items():
            add(f"blk.{layer}.{name}", rows, width)
        add(f"blk.{layer}.ffn_up", inner, width)
        add(f"blk.{layer}.attn_v", width, width, finer)
        add(f"blk.{layer}.ffn_down", width, inner, finer)
    for name in norms:
        writer.add_tensor(f"{name}.weight", numpy.ones(width, numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokenises_alike(args: argparse.Namespace, vocabulary: Path, requests: Path) -> bool:
    """A text and llama.cpp's ids for it must get the same answer to the last bit."""
    texts = Path(f"{vocabulary}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = Path(f"{vocabulary}.out").read_text(encoding="utf-8").splitlines()
    cases = [(text, [*map(int, line.split())]) for text, line in zip(texts, lines, strict=False) if text]
    prompts = (prompt for case in cases for prompt in case)
    write_lines(
        requests, ({"id": "", "prompt": each, "max_tokens": 1, "add_special_tokens": False} for each in prompts)
    )
    write_llama(args.model, vocabulary, layers=1, width=256, inner=256)
    answers = [json.loads(line) for line in infer(args, requests)[1].stdout.splitlines()]
    wrong = [text for (text, _), own, other in zip(cases, answers[::2], answers[1::2], strict=True) if own != other]
    print_row(vocabulary.name, len(cases), ", ".join(map(repr, wrong)) or "None")
    return not wrong


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("source", type=Path, help="llama.cpp's source folder")
    args = flags.parse_args()
    paths = [args.source / f"models/ggml-vocab-{name}.gguf" for name in VOCABULARIES]
    with tempfile.TemporaryDirectory() as scratch:
        args.model, args.dtype, requests = Path(scratch, "model.gguf"), "auto", Path(scratch, "requests.jsonl")
        print_header("Vocabulary", "Texts", "Tokenised otherwise")
        alike = [tokenises_alike(args, path, requests) for path in paths]
        write_llama(args.model, paths[0], layers=32, width=4096, inner=11008)
        write_lines(requests, [{"prompt": [*range(300, 812)], "max_tokens": 8, "ignore_eos": True}])
        size, peak = args.model.stat().st_size / 1e6, infer(args, requests)[1].peak_megabytes
        print(f"\nLlama 2 7B's shapes in {size:.0f} MB, after a 512-token prompt: {peak:.0f} MB at peak")
    sys.exit(not all(alike))


if __name__ == "__main__":
    main()
