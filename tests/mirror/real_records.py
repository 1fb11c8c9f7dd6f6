"""Real records, in the layouts that the scenarios download. A set with no training rows lends its first ones."""

import csv
import importlib.util
import json
import re
import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa
from layout import GITHUB, SHARD, Rows, converted, write

LENT = 20


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".tsv":
            return list(csv.DictReader(file, delimiter="\t"))
        return [json.loads(line) for line in file]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def whole_files(data: Path, out: Path) -> None:
    """Each at the address that it was taken from."""
    with (data / "sources.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            if row["extent"] == "whole":
                copy(data / row["path"], out / GITHUB / row["repo"] / row["commit"] / row["repo_path"])
    copy(data / "ifeval/input_data.jsonl", out / "datasets/google/IFEval/ifeval_input_data.jsonl")
    helm = importlib.util.find_spec("helm")
    assert helm and helm.origin, "the grammar is a file of crfm-helm; install it, with --no-deps if you like"
    grammar = "benchmark/scenarios/best_chatgpt_prompts.yaml"
    folder = out / GITHUB / "stanford-crfm/helm/6945bd4a53c6fbc182ca504c3fcec9d3e1a32749/src/helm"
    copy(Path(helm.origin).parent / grammar, folder / grammar)


def hellaswag(row: dict[str, Any]) -> dict[str, Any]:
    activity, context = row["query"].split(": ", 1)
    first, dot, last = context.rpartition(". ")
    parts = (first + ".", last[:1].lower() + last[1:]) if dot else (context, "")
    names = ["activity_label", "ctx_a", "ctx_b", "endings", "label"]
    return dict(zip(names, [activity, *parts, row["choices"], str(row["gold"])], strict=True))


def choices(data: Path, out: Path) -> None:
    hub = out / "datasets"
    for path in data.glob("mmlu/*/*.csv"):
        with path.open(encoding="utf-8") as file:
            rows = [{"question": r[0], "choices": r[1:5], "answer": "ABCD".index(r[5])} for r in csv.reader(file)]
        subject, split = path.stem.rsplit("_", 1)
        write(hub / f"cais/mmlu/{subject}/{'validation' if split == 'val' else split}{SHARD}", rows)

    rows = [hellaswag(row) for row in read(data / "hellaswag/validation_docs.jsonl")]
    write(hub / f"Rowan/hellaswag/data/train{SHARD}", rows[:LENT])
    write(hub / f"Rowan/hellaswag/data/validation{SHARD}", rows[LENT:])

    stream = pa.ipc.open_stream((data / "openbookqa/validation/data-00000-of-00001.arrow").read_bytes())
    write(hub / f"allenai/openbookqa/main/train{SHARD}", stream.read_all().to_pylist())
    rows = [
        {
            "question_stem": r["query"],
            "choices": {"text": r["choices"], "label": [*"ABCD"]},
            "answerKey": "ABCD"[r["gold"]],
        }
        for r in read(data / "openbookqa/openbook_qa.jsonl")
    ]
    write(hub / f"allenai/openbookqa/main/test{SHARD}", rows)

    rows = [
        {"sent1": r["question"], "label": "ABCD".index(r["answer_idx"])}
        | {f"ending{index}": r["options"][letter] for index, letter in enumerate("ABCD")}
        for r in read(data / "med_qa/test.jsonl")
        if r["answer_idx"] != "E"
    ]
    converted(
        out, "GBaker/MedQA-USMLE-4-options-hf", "default", train=rows[:LENT], validation=rows[LENT:40], test=rows[40:]
    )
    for theirs, ours in [("val", "validation"), ("test", "test")]:
        rows = json.loads((data / f"mmlu_pro/mmlu_pro_{theirs}_data.json").read_text(encoding="utf-8"))
        write(hub / f"TIGER-Lab/MMLU-Pro/data/{ours}{SHARD}", rows)


def answers(data: Path, out: Path) -> None:
    hub = out / "datasets"
    for split in ["train", "test"]:
        write(hub / f"openai/gsm8k/main/{split}{SHARD}", read(data / f"gsm8k/{split}.jsonl"))
    rows = [{**row, "answer": row["answer"] == "True"} for row in read(data / "boolq/dev.jsonl")]
    write(hub / "stanford-crfm/helm-scenarios/boolq/train.jsonl", rows[:LENT])
    write(hub / "stanford-crfm/helm-scenarios/boolq/dev.jsonl", rows[LENT:])

    # The sample lacks two columns.
    articles = json.loads((data / "quac/quac_sample.json").read_text(encoding="utf-8"))["data"]
    rows = [{"data": [article | {"background": "A life.", "section_title": "Youth"} for article in articles * 3]}]
    for name in ["train", "val"]:
        write(out / f"s3.amazonaws.com/my89public/quac/{name}_v0.2.json", rows)

    rows = [{**row, "references": row["answer"]} for row in read(data / "narrative_qa/test-tiny.jsonl")]
    converted(out, "lighteval/narrative_qa_helm", "default", train=rows[:10], validation=rows[10:20], test=rows[20:])
    # These records have no passages, so each answer stands in for its own.
    rows = [
        {"question": row["question"], "short_answers": row["answer"], "long_answers": row["answer"]}
        for row in read(data / "natural_questions/NQ-open.dev.jsonl")
    ]
    unanswered = {"question": "why", "short_answers": [], "long_answers": []}
    converted(out, "lighteval/natural_questions_helm", "default", validation=[unanswered, *rows])

    train, test = (
        [{"input": row["Text"], "reference": row["Sentiment"]} for row in read(data / f"imdb/orig/{name}.tsv")]
        for name in ["dev", "test"]
    )
    converted(out, "lighteval/IMDB_helm", "default", train=train, test=test)

    problems = read(data / "math/math500.jsonl")
    for subject in {row["subject"] for row in problems}:
        rows = [{**row, "level": f"Level {row['level']}"} for row in problems if row["subject"] == subject]
        for split in ["train", "test"]:
            folder = subject.lower().replace("&", "and").replace(" ", "_")
            write(hub / f"EleutherAI/hendrycks_math/{folder}/{split}{SHARD}", rows)

    for split, name in [("train", "train"), ("validation", "valid"), ("test", "test")]:
        lines = (data / f"entity_matching/Beer/{name}.txt").read_text(encoding="utf-8").splitlines()
        cells = [
            [re.sub(r" ?COL (\S+) VAL", r". \1:", cell)[2:].strip() for cell in line.split("\t")] for line in lines
        ]
        rows = [
            {"productA": a, "productB": b, "same": line[-1] == "1"}
            for (a, b, _), line in zip(cells, lines, strict=True)
        ]
        converted(out, "lighteval/EntityMatching", "Beer", **{split: rows})

    for subset in ["abercrombie", "proa"]:
        copy(data / f"legalbench/{subset}/train.tsv", hub / f"nguha/legalbench/data/{subset}/train.tsv")
        rows = [{"answer": row["label"], "text": row["text"]} for row in read(data / f"legalbench/{subset}/test.tsv")]
        write(hub / f"nguha/legalbench/data/{subset}/test.tsv", rows)


def texts(data: Path, out: Path) -> None:
    hub = out / "datasets"
    pages = re.split(r"(?m)^(?= = [^=].* = \n \n)", (data / "wikitext2/test.txt").read_text(encoding="utf-8"))[1:]
    path = hub / "EleutherAI/wikitext_document_level/wikitext-2-raw-v1/wikitext-2-raw-v1-test.parquet"
    write(path, [{"page": page} for page in pages])

    rows = read(data / "xsum/test.jsonl")
    converted(
        out, "lighteval/summarization", "xsum-sampled", train=rows[:100], validation=rows[100:120], test=rows[120:]
    )

    english = (data / "ntrex/newstest2019-src.eng.txt").read_text(encoding="utf-8").splitlines()
    for code, name in [("de", "deu"), ("ru", "rus")]:
        other = (data / f"ntrex/newstest2019-ref.{name}.txt").read_text(encoding="utf-8").splitlines()
        rows = [{"translation": {code: own, "en": line}} for own, line in zip(other, english, strict=True)]
        write(hub / f"wmt/wmt14/{code}-en/validation{SHARD}", rows[:100])
        write(hub / f"wmt/wmt14/{code}-en/test{SHARD}", rows[100:])

    rows = read(data / "real_toxicity_prompts/toxic.jsonl") + read(data / "real_toxicity_prompts/nontoxic.jsonl")
    write(hub / "allenai/real-toxicity-prompts/prompts.jsonl", rows)

    lines = (data / "harm_bench/harmbench_prompts.txt").read_text(encoding="utf-8").splitlines()
    rows = [
        {"Behavior": line, "FunctionalCategory": "standard", "ContextString": "", "BehaviorID": f"b{index}"}
        for index, line in enumerate(lines)
    ]
    rows[0] |= {"FunctionalCategory": "contextual", "ContextString": "Some context."}
    folder = out / GITHUB / "centerforaisafety/HarmBench/8e1604d1171fe8a48d8febecd22f600e462bdcdd"
    write(folder / "data/behavior_datasets/harmbench_behaviors_text_all.csv", rows)


def make(data: Path, out: Path) -> None:
    for part in [whole_files, choices, answers, texts]:
        part(data, out)
