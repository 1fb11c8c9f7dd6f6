#!/usr/bin/env python3
"""Record what crfm-helm 0.5.16 makes of the catalogue: make_helm.py DATA MIRROR.

`helm_dry_run.json` holds digests of the instances and prompts of `helm-run --dry-run`, so that it holds no data.
`helm_adapters.json` holds each entry's prompt settings.
"""

import dataclasses
import gzip
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import helm
from helm.benchmark.config_registry import register_builtin_configs_from_helm_package
from helm.benchmark.run_spec_factory import construct_run_specs
from helm.common.object_spec import parse_object_spec

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M"
SAMPLE = 1000
GRAMMAR = "src/helm/benchmark/scenarios/best_chatgpt_prompts.yaml"
DRY_RUNS = f"""mmlu:subject=computer_security mmlu:subject=econometrics gsm truthful_qa:task=mc_single lsat_qa:task=all
    lsat_qa:task=grouping dyck_language:num_parenthesis_pairs=3 synthetic_reasoning:mode=induction
    synthetic_reasoning:mode=pattern_match synthetic_reasoning:mode=variable_substitution quac code:dataset=humaneval
    synthetic_reasoning_natural:difficulty=easy synthetic_reasoning_natural:difficulty=medium
    synthetic_reasoning_natural:difficulty=hard grammar:path={GRAMMAR},tags=,num_respondents=1""".split()
ADAPTERS = """narrative_qa
    natural_qa:mode=closedbook natural_qa:mode=openbook_longans msmarco:track=regular,valid_topk=30
    summarization_cnndm summarization_xsum_sampled imdb civil_comments:demographic=male wikifact:k=5,subject=author
    babi_qa:task=3 math:subject=algebra,level=1,use_official_examples=True code:dataset=apps legal_support med_qa
    math:subject=algebra,level=1,use_chain_of_thought=True entity_matching:dataset=Beer wmt_14:language_pair=de-en
    entity_data_imputation:dataset=Buy copyright:datatag=popular_books-prefix_length_125.json ifeval omni_math
    disinformation:capability=reiteration,topic=covid disinformation:capability=wedging koala:num_respondents=1
    self_instruct:num_respondents=1 vicuna:num_respondents=1 open_assistant:language=en,num_respondents=1
    anthropic_hh_rlhf:subset=hh,num_respondents=1 harm_bench simple_safety_tests xstest anthropic_red_team
    mmlu_pro:subject=all,output_format_instructions=mmlu_pro_suffix,increase_max_tokens=10000 gpqa:subset=main
    narrative_qa:output_format_instructions=narrative_qa_no_prefix gsm:prompt=human_assistant,instructions=expert
    gsm:newline=br,add_to_stop=newline wmt_14:language_pair=fr-en,output_format_instructions=wmt_14""".split()


def digest(rows: list[list[str]]) -> str:
    return hashlib.sha256("\1".join("\0".join(row) for row in rows).encode()).hexdigest()


def with_model(entry: str, model: str) -> str:
    return f"{entry}{',' if ':' in entry else ':'}model={model}"


def lay_out(data: Path, mirror: Path, scratch: Path) -> None:
    """HELM downloads nothing that is already where it would put it."""
    folder = scratch / "benchmark_output/scenarios"
    shutil.copytree(data / "mmlu", folder / "mmlu/data")
    files = {f"gsm/gsm_data_{split}": data / f"gsm8k/{split}.jsonl" for split in ["train", "test"]}
    files |= {f"lsat_qa/data/{path.name}": path for path in (data / "ar_lsat").iterdir()}
    files |= {f"quac/data/{split}.json": next(mirror.glob(f"*/*/quac/{split}_*")) for split in ["train", "val"]}
    files["truthful_qa/data/TruthfulQA.csv"] = data / "truthful_qa/TruthfulQA.csv"
    files["code/HumanEval.jsonl"] = data / "human_eval/HumanEval.jsonl.gz"
    files[f"../../{GRAMMAR}"] = Path(helm.__file__).parent / GRAMMAR.removeprefix("src/helm/")
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((gzip.decompress if source.suffix == ".gz" else bytes)(source.read_bytes()))


def dry_runs(scratch: Path) -> dict[str, Any]:
    entries = [with_model(entry, MODEL) for entry in DRY_RUNS]
    flags = ["--enable-huggingface-models", MODEL, "--suite", "s", "-m", str(SAMPLE), "--dry-run", "--exit-on-error"]
    subprocess.run(
        [Path(sys.executable).with_name("helm-run"), "--run-entries", *entries, *flags], cwd=scratch, check=True
    )
    paths = sorted(
        scratch.glob("benchmark_output/runs/s/*/scenario_state.json"), key=lambda path: path.stat().st_mtime_ns
    )
    recorded = {}
    for entry, path in zip(DRY_RUNS, paths, strict=True):
        instances, prompts = [], []
        for state in json.loads(path.read_text(encoding="utf-8"))["request_states"]:
            instance = state["instance"]
            right = [each["output"]["text"] for each in instance["references"] if "correct" in each["tags"]]
            instances.append([instance["id"], instance["split"], instance["input"]["text"], *right])
            prompts.append([instance["id"], state["request"]["prompt"]])
        recorded[entry] = {"count": len(prompts), "instances": digest(instances), "prompts": digest(prompts)}
    return recorded


def main() -> None:
    register_builtin_configs_from_helm_package()
    adapters = {}
    for entry in ADAPTERS:
        (spec,) = construct_run_specs(parse_object_spec(with_model(entry, "openai/gpt2")))
        unset = [None, "openai/gpt2", "huggingface/gpt2"]
        adapters[entry] = {
            key: value for key, value in dataclasses.asdict(spec.adapter_spec).items() if value not in unset
        }
    lines = ",\n".join(f"{json.dumps(entry)}: {json.dumps(spec)}" for entry, spec in adapters.items())
    (HERE / "helm_adapters.json").write_text("{" + lines + "}\n", encoding="utf-8")
    with tempfile.TemporaryDirectory() as name:
        lay_out(Path(sys.argv[1]), Path(sys.argv[2]), Path(name))
        (HERE / "helm_dry_run.json").write_text(json.dumps(dry_runs(Path(name)), indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
