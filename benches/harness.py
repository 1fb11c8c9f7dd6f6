"""What the comparison scripts share. Run them after `cargo build --release`, on an otherwise idle machine."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Finished:
    stdout: str
    stderr: str
    seconds: float
    peak_megabytes: float


def run(*command: object, cwd: Path | None = None) -> Finished:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as out, tempfile.TemporaryFile("w+", encoding="utf-8") as err:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=out, stderr=err, cwd=cwd)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{command[0]} failed:\n{err.read()}")
        return Finished(
            out.read(), err.read(), seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        )


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds bench/ and data/")
    flags.add_argument("--hepta", type=Path, default=ROOT / "target/release/hepta")
    flags.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    flags.add_argument("--dtype", default="bf16", choices=["bf16", "f32"])
    return flags


def write_workload(args: argparse.Namespace, name: str, share: float, path: Path) -> int:
    """Write the leading share of a reference workload, and return its number of requests."""
    lines = run(sys.executable, args.shared / "bench/workloads.py", name).stdout.splitlines(keepends=True)
    lines = lines[: math.ceil(len(lines) * share)]
    path.write_text("".join(lines), encoding="utf-8")
    return len(lines)


def write_lines(path: Path, objects: Iterable[Any]) -> None:
    path.write_text("".join(json.dumps(each) + "\n" for each in objects), encoding="utf-8")


def infer(args: argparse.Namespace, requests: Path, *flags: object) -> tuple[dict[str, Any], Finished]:
    """Return the statistics of `hepta infer`, and its process."""
    stats = requests.with_suffix(".stats")
    done = run(args.hepta, "infer", requests, "--model", args.model, "--dtype", args.dtype, "--stats", stats, *flags)
    return json.loads(stats.read_text(encoding="utf-8")), done


def bench(args: argparse.Namespace, *flags: object) -> Any:
    done = run(args.hepta, "bench", "--model", args.model, "--dtype", args.dtype, "--format", "json", *flags)
    return json.loads(done.stdout)["benchmarks"][0]


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))
