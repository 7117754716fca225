"""NumPy's and Dask's side of `benches/stencil.rs`. It prints the seconds of each case as JSON.

Usage: stencil.py numpy ROWS CHANNELS, or stencil.py dask ROWS CHANNELS float32|deflated FOLDER.
"""

# mypy: untyped-calls-exclude=dask
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
RAW_DATA = "Acquisition/Raw[0]/RawData"


def box(x: Samples) -> Samples:
    rows = x[:-2] + x[1:-1] + x[2:]
    return np.asarray(rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:])


def laplacian(x: Samples) -> Samples:
    return np.asarray(x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1] - 4 * x[1:-1, 1:-1])


def sta_lta(x: Samples) -> Samples:
    total = np.cumsum(x * x, axis=0)
    return np.asarray((total[500:] - total[450:-50]) / (total[500:] - total[:-500]) * 10)


def common_mode(x: Samples) -> Samples:
    total = np.cumsum(np.pad(x, ((0, 0), (51, 50)), "edge"), axis=1)
    return np.asarray(x - (total[:, 101:] - total[:, :-101]) / 101)


# Each takes its fastest usual form: slices that skip the edges, and differences of cumulative sums.
CASES: dict[str, Callable[[Samples], object]] = {
    "average": lambda x: (x[:-2] + x[1:-1] + x[2:]) / 3,
    "laplacian": laplacian,
    "box": box,
    "deep": lambda x: np.maximum(0, x[999:, :-3]) * np.sqrt(np.abs(x[:-999, 3:])),
    "sta_lta": sta_lta,
    "common_mode": common_mode,
    "functions": lambda x: np.tanh(x[:-1, :-1]) * np.log(1 + x[1:, :-1] ** 2) + np.sin(x[:-1, 1:]),
}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def record(path: Path, x: Samples, storage: str) -> None:
    """Writes PRODML at 1 kHz: plain float32, or int16 in deflated chunks."""
    with h5py.File(path, "w") as file:
        if storage == "deflated":
            chunks = (250, x.shape[1])
            file.create_dataset(RAW_DATA, data=(x * 100).astype("i2"), chunks=chunks, shuffle=True, compression=1)
        else:
            file.create_dataset(RAW_DATA, data=x)
        file[RAW_DATA].attrs["Dimensions"] = np.array([b"time", b"locus"])
        file[RAW_DATA + "Time"] = 1_700_002_800_000_000 + 1000 * np.arange(len(x))
        file[RAW_DATA].parent.attrs["OutputDataRate"] = 1000.0
        file["Acquisition"].attrs.update(SpatialSamplingInterval=1.0, StartLocusIndex=0)


def map_overlap(folder: Path, chunk_rows: int) -> None:
    with h5py.File(folder / "in.h5") as source, h5py.File(folder / "dask.h5", "w") as target:
        x = da.from_array(source[RAW_DATA], chunks=(chunk_rows, -1)).astype("f4")
        y = da.map_overlap(laplacian, x, depth=1, boundary="nearest", trim=False, chunks=x.chunks, meta=x._meta)
        da.store(y, target.create_dataset("y", x.shape, "f4"), scheduler="threads")


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def dask_seconds(folder: Path) -> dict[str, float]:
    """Until the file is closed, and until it is on the disk. Each is the best of several chunk sizes."""
    closed, synced = [], []
    for chunk_rows in [250, 500, 1000, 2000, 4000, 8000]:
        (folder / "dask.h5").unlink(missing_ok=True)
        os.sync()
        closed.append(seconds(partial(map_overlap, folder, chunk_rows)))
        synced.append(closed[-1] + seconds(partial(sync, folder / "dask.h5")))
    return {"closed": min(closed), "synced": min(synced)}


def main() -> None:
    peer, rows, channels, *rest = sys.argv[1:]
    x = 4 * np.random.default_rng(1).random((int(rows), int(channels)), np.float32) - 2
    if peer == "numpy":
        print(json.dumps({name: min(seconds(partial(case, x)) for _ in range(3)) for name, case in CASES.items()}))
    else:
        storage, folder = rest
        record(Path(folder) / "in.h5", x, storage)
        print(json.dumps(dask_seconds(Path(folder))))


if __name__ == "__main__":
    main()
