"""Runs inside the sandbox: sets the limits, runs one generated program, and writes a token if it ends well."""

import json
import os
import random
import resource
import sys
from typing import Any


def run(job: dict[str, Any]) -> None:
    # Only a program that reads standard input is a script, whose main block should run.
    names: dict[str, Any] = {"__name__": "program" if job["input"] is None else "__main__"}
    try:
        exec(compile(job["code"], "program", "exec"), names)
    except SystemExit as stop:
        if job["input"] is None or stop.code:
            raise RuntimeError(f"the program exited with {stop.code!r}") from None
    if call := job["call"]:
        function = getattr(names["Solution"](), call["name"]) if "Solution" in names else names[call["name"]]
        result = json.loads(json.dumps(function(*json.loads(call["arguments"]))))
        if json.loads(call["expected"]) not in (result, [result]):
            raise AssertionError("wrong result")


def main() -> None:
    with open("/job/job.json", encoding="utf-8") as file:
        job, token, memory, output = json.load(file)
    os.dup2(os.open("/job/input", os.O_RDONLY), 0)
    sys.stdin = open(0, encoding="utf-8", closefd=False)
    limits = {resource.RLIMIT_AS: memory, resource.RLIMIT_FSIZE: output, resource.RLIMIT_CPU: job["seconds"]}
    for kind, limit in (limits | {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: 64}).items():
        resource.setrlimit(kind, (limit, limit))
    random.seed(0)
    run(job)
    os.write(2, token.encode())


if __name__ == "__main__":
    main()
