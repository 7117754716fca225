"""Writes the files of the reading benchmark, and times h5py and DASCore on them.

`cargo bench --bench reading` runs it as `reading.py FOLDER CASE`, and reads one JSON object from its output.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from recordings import RAW, write_prodml

ROWS, CHANNELS, BLOCK_ROWS, RATE = 8000, 2000, 2000, 1000
SCANNED_FILES = 10_000


def best_seconds(work: Callable[[], object], times: int = 3) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(once() for _ in range(times))


def read(folder: Path, case: str) -> dict[str, float]:
    """h5py at its best: into a buffer that is reused, in blocks of rows or all at once, whichever is faster."""
    time_first, dtype = "time-major" in case, "i2" if "int16" in case else "f4"
    x = (300 * np.random.default_rng().standard_normal((ROWS, CHANNELS), "f4")).astype(dtype)
    chunks = (250, CHANNELS) if time_first else (1, ROWS)
    storage: dict[str, object] = {"compression": "gzip", "shuffle": True, "chunks": chunks} if "gzip" in case else {}
    write_prodml(folder / "data.h5", x, RATE, 0, time_first, **storage)
    block = np.empty((BLOCK_ROWS, CHANNELS) if time_first else (CHANNELS, BLOCK_ROWS), dtype)
    whole = np.empty(x.shape if time_first else x.T.shape, dtype)

    def in_blocks() -> None:
        with h5py.File(folder / "data.h5") as file:
            for first in range(0, ROWS, BLOCK_ROWS):
                rows = slice(first, first + BLOCK_ROWS)
                file[f"{RAW}/RawData"].read_direct(block, np.s_[rows] if time_first else np.s_[:, rows])

    def at_once() -> None:
        with h5py.File(folder / "data.h5") as file:
            file[f"{RAW}/RawData"].read_direct(whole)

    stored = min(best_seconds(at_once), best_seconds(in_blocks) if time_first or not storage else np.inf)
    turning = 0.0 if time_first else best_seconds(lambda: np.copyto(x, whole.T))
    return {"seconds": stored + turning, "stored_order_seconds": stored}


def scan(folder: Path) -> dict[str, float]:
    import dascore

    x = np.random.default_rng().standard_normal((100, 20), "f4")
    for number in range(SCANNED_FILES):
        write_prodml(folder / f"{number:05}.h5", x, RATE, number * len(x))
    # DASCore imports its readers at the first file that it sees, and writes its index among the files.
    dascore.scan(folder / "00000.h5")
    copy = shutil.copytree(folder, folder.with_name("copy"))
    return {"seconds": best_seconds(lambda: dascore.spool(copy).update(progress=None), times=1)}


if __name__ == "__main__":
    target, name = Path(sys.argv[1]), sys.argv[2]
    print(json.dumps(scan(target) if name == "scan" else read(target, name)))
