#!/usr/bin/env python3
"""Write real records in the layouts that the scenarios download: convert_layouts.py DATA OUT."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Rows = list[dict[str, Any]]
SHARD = "-00000-of-00001.parquet"
# Sets with no training rows here lend their first ones.
LENT = 20


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def write(path: Path, rows: Rows) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    else:
        pq.write_table(pa.Table.from_pylist(rows), path)


def hellaswag(row: dict[str, Any]) -> dict[str, Any]:
    activity, context = row["query"].split(": ", 1)
    first, dot, last = context.rpartition(". ")
    parts = (first + ".", last[:1].lower() + last[1:]) if dot else (context, "")
    return {
        "activity_label": activity,
        "ctx_a": parts[0],
        "ctx_b": parts[1],
        "endings": row["choices"],
        "label": str(row["gold"]),
    }


def main(data: Path, out: Path) -> None:
    for theirs, ours in [("dev", "dev"), ("val", "validation"), ("test", "test")]:
        with (data / f"mmlu/{theirs}/econometrics_{theirs}.csv").open(encoding="utf-8") as file:
            rows = [{"question": r[0], "choices": r[1:5], "answer": "ABCD".index(r[5])} for r in csv.reader(file)]
        write(out / f"mmlu/econometrics/{ours}{SHARD}", rows)
    for split in ["train", "test"]:
        write(out / f"gsm8k/main/{split}{SHARD}", read(data / f"gsm8k/{split}.jsonl"))

    rows = [{**row, "answer": row["answer"] == "True"} for row in read(data / "boolq/dev.jsonl")]
    write(out / "boolq/train.jsonl", rows[:LENT])
    write(out / "boolq/dev.jsonl", rows[LENT:])

    rows = [hellaswag(row) for row in read(data / "hellaswag/validation_docs.jsonl")]
    write(out / f"hellaswag/data/train{SHARD}", rows[:LENT])
    write(out / f"hellaswag/data/validation{SHARD}", rows[LENT:])

    stream = pa.ipc.open_stream((data / "openbookqa/validation/data-00000-of-00001.arrow").read_bytes())
    write(out / f"openbookqa/main/train{SHARD}", stream.read_all().to_pylist())
    rows = [
        {
            "question_stem": r["query"],
            "choices": {"text": r["choices"], "label": [*"ABCD"]},
            "answerKey": "ABCD"[r["gold"]],
        }
        for r in read(data / "openbookqa/openbook_qa.jsonl")
    ]
    write(out / f"openbookqa/main/test{SHARD}", rows)

    pages = re.split(r"(?m)^(?= = [^=].* = \n \n)", (data / "wikitext2/test.txt").read_text(encoding="utf-8"))[1:]
    write(out / "wikitext/wikitext-2-raw-v1/wikitext-2-raw-v1-test.parquet", [{"page": page} for page in pages])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
