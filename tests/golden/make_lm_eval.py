#!/usr/bin/env python3
"""Record what lm-eval 0.4.13 makes of its tasks: make_lm_eval.py MIRROR, on the files of tests/mirror.

`lm_eval.json` holds its verdicts on model-written responses, and for each task a digest of its requests and its
scores with SmolLM2-135M in f32.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import lm_eval
from langdetect import DetectorFactory
from lm_eval.api.metrics import exact_match_hf_evaluate
from lm_eval.filters.extraction import RegexFilter
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from lm_eval.tasks.ifeval.utils import process_results

SHARD = "-00000-of-00001.parquet"
RESPONSES = [
    "",
    "My answer is yes.",
    '"the harbour was quiet that morning and nobody came to meet the boat"',
    "THE HARBOUR WAS QUIET THAT MORNING, AND NOBODY CAME TO MEET THE BOAT.",
    "WE THINK THAT THE WEATHER WILL TURN THIS WEEK.",
    "Der Hafen war an diesem Morgen still, und niemand kam, um das Boot abzuholen.",
    "उस सुबह बंदरगाह शांत था और नाव से मिलने कोई नहीं आया।",
    'Sure, here it is:\n```json\n{"boat": [1, 2]}\n```\nAny other questions?',
    '```JSON\n{"boat": "Late"}\n```',
    "<<The Boat>>\n* Rope, for [name].\n- Tar, for [place].\n**Oars** and *sails*\nP.S. It's NOT U.S. made.",
    "<< >> ** ** SECTION 1 the boats.\n\nBoat, again! SECTION 2 Mr. Lee came at 5 p.m. Did he? p. p. s no",
    "One boat.\n***\nTwo boats.\n***\n",
    "One boat.\n***\n\n***\nTwo boats.",
    "A boat.\n******\nA ship.",
    "A boat.\n******\nA boat. ",
    'describe a *boat*. It floats.\n\n"Boat" is the word. any other questions?"',
    "1. Steam\n2. Sail\n\n\n\n3. Oars... and MORE-OARS. (The end.) Done",
]
RELATIONS = ["less than", "at least"]
INSTRUCTIONS: list[tuple[str, dict[str, Any]]] = [
    ("keywords:existence", {"keywords": ["BOAT", "the"]}),
    ("keywords:forbidden_words", {"forbidden_words": ["boat", "steam"]}),
    *(("keywords:frequency", {"keyword": "boat", "frequency": 2, "relation": it}) for it in RELATIONS),
    *(("keywords:letter_frequency", {"letter": "T", "let_frequency": 5, "let_relation": it}) for it in RELATIONS),
    *(("language:response_language", {"language": it}) for it in ["de", "hi"]),
    *(("length_constraints:number_sentences", {"num_sentences": it, "relation": "at least"}) for it in [2, 3, 4]),
    *(("length_constraints:number_words", {"num_words": 13, "relation": it}) for it in RELATIONS),
    ("length_constraints:number_paragraphs", {"num_paragraphs": 2}),
    ("length_constraints:nth_paragraph_first_word", {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "Boat"}),
    ("detectable_content:number_placeholders", {"num_placeholders": 2}),
    *(("detectable_content:postscript", {"postscript_marker": it}) for it in ["P.S.", "P.P.S"]),
    *(("detectable_format:number_bullet_lists", {"num_bullets": it}) for it in [1, 2]),
    ("detectable_format:number_highlighted_sections", {"num_highlights": 2}),
    *(
        ("detectable_format:multiple_sections", {"section_spliter": it, "num_sections": 2})
        for it in ["SECTION", "Section"]
    ),
    ("combination:repeat_prompt", {"prompt_to_repeat": "Describe a boat. "}),
    ("combination:repeat_prompt", {"prompt_to_repeat": "One BOAT."}),
    ("startend:end_checker", {"end_phrase": "Any other questions?"}),
    *(("change_case:capital_word_frequency", {"capital_frequency": 2, "capital_relation": it}) for it in RELATIONS),
    *((f"detectable_format:{it}", {}) for it in ["constrained_response", "json_format", "title"]),
    *((f"change_case:english_{it}", {}) for it in ["capital", "lowercase"]),
    *((it, {}) for it in ["combination:two_responses", "punctuation:no_comma", "startend:quotation"]),
]
ANSWERS = [
    "#### 1,200",
    "so $1,200.",
    "#### 1200.\n#### 7",
    "#### 1200.0",
    "1200 or so...",
    "-1200",
    "none",
    "####1200",
]
MMLU = {"dev": f"cais/mmlu/@/dev{SHARD}", "test": f"cais/mmlu/@/test{SHARD}"}
# Our entry, their task's file, its data, and the shots.
TASKS: list[tuple[str, str, dict[str, str], int]] = [
    ("lm_eval/mmlu:subject=computer_security", "mmlu/default/mmlu_computer_security", MMLU, 0),
    ("lm_eval/mmlu:subject=econometrics", "mmlu/default/mmlu_econometrics", MMLU, 0),
    ("lm_eval/mmlu:subject=computer_security,max_train_instances=5", "mmlu/default/mmlu_computer_security", MMLU, 5),
    (
        "lm_eval/hellaswag",
        "hellaswag/hellaswag",
        {it: f"Rowan/hellaswag/data/train{SHARD}" for it in ["train", "validation"]},
        0,
    ),
    (
        "arc_easy",
        "arc/arc_easy",
        {it: f"allenai/ai2_arc/ARC-Easy/test{SHARD}" for it in ["train", "validation", "test"]},
        0,
    ),
    ("piqa", "piqa/piqa", {it: f"baber/piqa/piqa_{it}.parquet" for it in ["train", "validation"]}, 0),
    (
        "winogrande",
        "winogrande/default",
        {it: f"allenai/winogrande/winogrande_xl/{it}{SHARD}" for it in ["train", "validation"]},
        0,
    ),
    ("lambada_openai", "lambada/lambada_openai", {"test": "EleutherAI/lambada_openai/data/lambada_test.jsonl"}, 0),
]


def verdict(name: str, arguments: dict[str, Any], response: str) -> str:
    """Its language detector draws at random, so a verdict that changes with the seed is left open."""
    letters = set()
    for DetectorFactory.seed in range(12):
        scores = process_results(
            {"key": 0, "prompt": "", "instruction_id_list": [name], "kwargs": [arguments]}, [response]
        )
        letters.add("s" if scores["prompt_level_strict_acc"] else "l" if scores["prompt_level_loose_acc"] else "-")
    return letters.pop() if len(letters) == 1 else "?"


def numbers(answer: str) -> list[Any]:
    gold, ignored = "It is 2 * 600.\n#### 1,200", [",", r"\$", "(?s).*#### ", r"\.$"]
    filters = [RegexFilter(r"#### (\-?[0-9\.\,]+)"), RegexFilter("(-?[$0-9.,]{2,})|(-?[0-9]+)", -1)]
    read = [next(iter(each.apply([[answer]], [{}]))) for each in filters]
    return [gold, answer, [exact_match_hf_evaluate(each, [gold], ignored, True)["exact_match"] for each in read]]


def evaluate(model: Any, hub: Path, task: str, files: dict[str, str], shots: int) -> dict[str, Any]:
    subject = task.rpartition("mmlu_")[2]
    config = {
        "include": str(Path(lm_eval.__file__).parent / f"tasks/{task}.yaml"),
        "task": "local",
        "dataset_path": "json" if "lambada" in task else "parquet",
        "dataset_name": None,
        "dataset_kwargs": {
            "data_files": {split: str(hub / path.replace("@", subject)) for split, path in files.items()}
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "local.yaml").write_text(json.dumps(config), encoding="utf-8")
        manager = TaskManager(include_path=folder, include_defaults=False)
        done = lm_eval.simple_evaluate(
            model, tasks=["local"], num_fewshot=shots, task_manager=manager, bootstrap_iters=0
        )
    texts = ["".join(request) for sample in done["samples"]["local"] for request in sample["arguments"]]
    scores = {key.removesuffix(",none"): value for key, value in done["results"]["local"].items() if ",none" in key}
    digest = hashlib.sha256("\1".join(texts).encode()).hexdigest()
    return {"requests": digest, "scores": {key: value for key, value in scores.items() if "stderr" not in key}}


def main() -> None:
    model, hub = HFLM("HuggingFaceTB/SmolLM2-135M", dtype="float32", device="cpu"), Path(sys.argv[1]) / "datasets"
    recorded = {
        "responses": RESPONSES,
        "ifeval": [
            {"id": name, "arguments": given, "verdicts": "".join(verdict(name, given, each) for each in RESPONSES)}
            for name, given in INSTRUCTIONS
        ],
        "gsm8k": [numbers(answer) for answer in ANSWERS],
        "tasks": {entry: evaluate(model, hub, task, files, shots) for entry, task, files, shots in TASKS},
    }
    Path(__file__).with_name("lm_eval.json").write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
