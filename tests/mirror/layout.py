"""Where a data host keeps its files, and writing rows in a file's format."""

import csv
import gzip
import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Rows = list[dict[str, Any]]
SHARD = "-00000-of-00001.parquet"
GITHUB = "raw.githubusercontent.com"


def write(path: Path, rows: Rows) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(lines.encode()))
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
    else:
        path.write_text(lines, encoding="utf-8")


def converted(out: Path, repository: str, config: str, **splits: Rows) -> None:
    """As the hub converts a data set to Parquet. Each split is cut into two shards."""
    for split, rows in splits.items():
        for shard, part in enumerate([rows[: len(rows) // 2], rows[len(rows) // 2 :]]):
            write(out / f"datasets/{repository}/{config}/{split}/{shard:04}.parquet", part)
