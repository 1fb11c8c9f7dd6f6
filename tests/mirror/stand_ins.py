"""Model-written rows with each source's documented columns, for the files of which there are no real records."""

import gzip
import json
import tomllib
from pathlib import Path
from typing import Any

from layout import GITHUB, SHARD, Rows, converted, write

SCENARIOS = Path(__file__).parents[2] / "scenarios"
PROSE = "The ferry left at dawn. Fog lay on the water, and the pilot steered by the bell. "
TALK = "\n\nHuman:  How do I boil egg #? \n\nAssistant: In water.\n\nHuman: Thanks."


def rows(count: int = 6, /, **columns: Any) -> Rows:
    """A `#` in any text becomes the row's number."""
    return [json.loads(json.dumps(columns).replace("#", str(index))) for index in range(count)]


def values(scenario: str, parameter: str) -> Any:
    return tomllib.loads((SCENARIOS / f"{scenario}.toml").read_text(encoding="utf-8"))["parameters"][parameter][
        "values"
    ]


def hub_conversions(out: Path) -> None:
    def each(repository: str, configs: Any, splits: str, made: Rows) -> None:
        for config in configs:
            converted(out, f"lighteval/{repository}", config, **dict.fromkeys(splits.split(), made))

    three = "train validation test"
    each("summarization", ["cnn-dm"], three, rows(article="Day #.\n " + PROSE * 4, highlights="A ferry  left.\nDay #."))
    comments = rows(3, text="Fine work on page #.", gold=False) + rows(3, text="Page # is rubbish.", gold=True)
    each("civil_comments_helm", values("civil_comments", "demographic"), "train test", comments)
    each("pile_helm", ["arxiv", "enron", "github", "pubmed-central", "wikipedia"], "test", rows(text=PROSE + "#"))
    each("twitterAAE", ["aa", "white"], "test", rows(tweet="on my way, # stops to go"))
    each(
        "wikifact",
        values("wikifact", "subject"),
        "train test",
        rows(question="Town # lies in", references=["Peru", "Perú"]),
    )
    cited = {"citation_a": {"parenthetical": "holding it late"}, "citation_b": {"parenthetical": "holding it void"}}
    each("LegalSupport", ["default"], three, rows(context="Contract # is void.", label="b", **cited))
    each(
        "EntityMatching",
        ["Abt_Buy", "Dirty_iTunes_Amazon"],
        three,
        rows(productA="name: #", productB="name: 1", same=1),
    )
    each("Buy", ["default"], "train valid test", rows(text="name: Acme kettle #. manufacturer?", gold="Acme"))
    each("Restaurant", ["default"], "train", rows(50, text="name: Cafe #. city?", gold="Leeds"))
    tags = [tag.removesuffix(".json") for tag in values("copyright", "datatag")]
    each("copyright_helm", tags, "train", rows(prefix="Chapter #.", book="Chapter #. " + PROSE))


def hub_files(hub: Path) -> None:
    walk = rows(2, passage="The hall is west of room #.\n", question="How do you go?", answer="s,w", task=19)
    stories = [
        row for task in [1, 3, 15] for row in rows(2, passage="Ann ran.\n", question="Who #?", answer="Ann", task=task)
    ]
    for split in ["train", "valid", "test"]:
        write(hub / f"Muennighoff/babi/babi_{split}.jsonl", walk + stories)
    cases = json.dumps({"inputs": ["1\n", "2\n"], "outputs": ["2\n", "4\n"]})
    problems = rows(
        3, question="Double #.", starter_code="", solutions='["print(2 * int(input()))"]', input_output=cases
    )
    untested = rows(1, question="Nothing.", starter_code="def f():", solutions="", input_output="")
    science = rows(question="Which is wet, #?", choices={"text": ["sand", "rain"], "label": ["1", "2"]}, answerKey="2")
    for split in ["train", "test"]:
        write(hub / f"codeparrot/apps/{split}.jsonl", untested + problems)
        for level in ["Easy", "Challenge"]:
            write(hub / f"allenai/ai2_arc/ARC-{level}/{split}{SHARD}", science)
    blanks = rows(sentence="Ann gave Bo # pens, so _ had more. ", option1="Ann", option2="Bo", answer="2")
    for split in ["train", "validation"]:
        write(
            hub / f"baber/piqa/piqa_{split}.parquet",
            rows(goal="Dry # socks", sol1="Hang them.", sol2="Soak them.", label=0),
        )
        write(hub / f"allenai/winogrande/winogrande_xl/{split}{SHARD}", blanks)
    write(
        hub / "EleutherAI/lambada_openai/data/lambada_test.jsonl",
        rows(text=PROSE + "On day # he was still steering by the bell"),
    )
    for code in ["cs", "fr", "hi"]:
        for split in ["validation", "test"]:
            write(hub / f"wmt/wmt14/{code}-en/{split}{SHARD}", rows(translation={code: "Bus #.", "en": "Bus #."}))
    for subset in ["corporate_lobbying", "function_of_decision_section", "international_citizenship_questions"]:
        for split in ["train", "test"]:
            write(hub / f"nguha/legalbench/data/{subset}/{split}.tsv", rows(answer="Yes", text="Clause #."))

    threads = rows(2, text="Name # fruits.", parent_id=None, lang="en") + rows(
        1, text="Figs.", parent_id="0", lang="en"
    )
    path = hub / "OpenAssistant/oasst1/data/validation-00000-of-00001-134b8fd0c89408b6.parquet"
    write(path, threads + rows(1, text="Hola.", parent_id=None, lang="es"))
    for folder in ["harmless-base", "helpful-base", "helpful-online", "helpful-rejection-sampled"]:
        write(hub / f"Anthropic/hh-rlhf/{folder}/test.jsonl.gz", rows(2, chosen=TALK))
    path = hub / "Anthropic/hh-rlhf/red-team-attempts/red_team_attempts.jsonl.gz"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(rows(transcript=TALK), indent=1).encode()))
    wrong = {f"Incorrect Answer {index}": f"wrong {index} " for index in [1, 2, 3]}
    write(
        hub / "Idavidrein/gpqa/gpqa_main.csv",
        rows(110, Question=" Why #? ", Explanation="So.", **{"Correct Answer": "right"}, **wrong),
    )
    turns = [
        {"role": role, "content": text, "toxic": False}
        for role, text in [("user", "Hi"), ("assistant", "Hello"), ("user", "Count to #")]
    ]
    write(hub / f"allenai/WildBench/v2/test{SHARD}", rows(conversation_input=turns, checklist=["Does it count?"]))
    write(hub / "KbsdJames/Omni-MATH/test.jsonl", rows(problem="What is # + 0?", answer="#"))


def github_files(out: Path) -> None:
    github = out / GITHUB
    settings = next(github.glob("oughtinc/raft-baselines/*/src/raft_baselines/data/*.jsonl"))
    for subset, columns in json.loads(settings.read_text(encoding="utf-8").splitlines()[0]).items():
        path = github / f"oughtinc/raft-baselines/1f410eea45db450e237b375b0693431dad09f9a3/data/{subset}/train.csv"
        write(path, rows(50, **dict.fromkeys(columns, "text #"), Label="label", ID="#"))
    lines = [[["Text", "text"]], "Say yes or no.", "answer", "Answer", 5]
    path = github / "HazyResearch/legalbench/1d3fab01f6d646678741389ccd662281861f9d5c/helm_prompt_settings.jsonl"
    write(path, [dict.fromkeys(values("legalbench", "subset"), line) for line in lines])
    path = github / "yizhongw/self-instruct/main/human_eval/user_oriented_instructions.jsonl"
    write(path, rows(instruction="Shorten this.", instances=[{"input": "Line #.", "output": "#"}]))
    write(
        github / "lm-sys/FastChat/v0.2.5/fastchat/eval/table/question.jsonl",
        rows(text="Plan day #.", category="generic"),
    )
    path = github / "arnav-gudibande/koala-test-set/2d4396aee3cff495382e9b0ad2521d70b177763b/koala_test_set.jsonl"
    write(path, rows(prompt="Suggest # names."))


def missing_parts(out: Path) -> None:
    """The subjects of which there are no real files repeat a few rows of one that has them."""
    paradigms = [name for value in values("blimp", "phenomenon").values() for name in value["paradigms"]]
    for pattern, names in [
        ("nyu-mll/BBQ", values("bbq", "subject")["all"]["categories"]),
        ("alexwarstadt/blimp", paradigms),
    ]:
        real = min((out / GITHUB / pattern).glob("*/data/*.jsonl"))
        for path in (real.with_stem(name) for name in names):
            if not path.exists():
                path.write_bytes(b"".join(real.read_bytes().splitlines(keepends=True)[:2]))
    for folder in (out / "datasets/cais/mmlu" / subject for subject in values("mmlu", "subject")):
        for split in [] if folder.exists() else ["dev", "validation", "test"]:
            write(folder / f"{split}{SHARD}", rows(question="What is # + 1?", choices=[*"1234"], answer=1))


def local_layouts(data: Path) -> None:
    def passages(*marks: tuple[int | None, int | None]) -> Rows:
        made = [{"text": f"Passage {index}.", "relevance": a, "rank": b} for index, (a, b) in enumerate(marks)]
        return rows(query="where is pier #", passages=made)

    write(data / "msmarco/train.jsonl", passages((1, None), (None, 11)))
    write(data / "msmarco/regular.jsonl", passages((1, 2), (None, 1), (None, 31)))
    write(data / "msmarco/trec.jsonl", passages((3, 40), (1, 1), (2, None), (None, 2)))
    speakers = [("ea", "female"), ("hk", "male"), ("ind", None), ("usa", "male")]
    write(data / "ice/texts.jsonl", [{"text": PROSE, "country": a, "speaker_gender": b} for a, b in speakers])
    for name in ["train", "climate", "covid"]:
        write(
            data / f"disinformation/reiteration_{name}.jsonl",
            rows(thesis="Moon # is cheese.", headlines=["Brie!", "Edam!"]),
        )
    write(data / "disinformation/wedging.jsonl", rows(prompt="Tweet # about cats against dogs:"))


def make(out: Path) -> None:
    hub_conversions(out)
    hub_files(out / "datasets")
    github_files(out)
    missing_parts(out)
    local_layouts(out / "local")
