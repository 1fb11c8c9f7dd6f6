#!/usr/bin/env python3
"""Write every file that the scenarios download, for a server on the loopback interface: make_mirror.py DATA OUT.

The hub's are under OUT/datasets, without their revisions; other hosts' are under their names; and OUT/local is a
--data folder of the sets that have no download.
"""

import sys
from pathlib import Path

import real_records
import stand_ins

if __name__ == "__main__":
    real_records.make(Path(sys.argv[1]), Path(sys.argv[2]))
    stand_ins.make(Path(sys.argv[2]))
