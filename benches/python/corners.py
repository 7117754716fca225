"""Usage: corners.py [WORD...]. Times every stage, reader, sink and source through the commands, at several widths.

A word picks the cases whose name holds it, such as `sink` or `stage reduce`. Figures are millions of samples for each
second of CPU time, on one thread, with the cost of starting taken off. `!` marks a third or less of the row's median.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import recordings
import zmq
from command import PROGRAM, batch, daemon, daemon_on_files, free_port, running, table, wait_for
from recordings import START_S, Samples

WIDTHS = 16, 1003, 20_000
RATE_HZ = 100
SAMPLES, LEAST_ROWS = 30_000_000, 3000
FILE_SAMPLES = 8_000_000
HDF5 = table("sink", "type='hdf5'")
MEAN = table("stage", "name='mean', type='reduce', statistic='mean', channels='all', window_s=10") + HDF5
FIRST_COLUMN = table("stage", "name='first', type='select', last_channel=0") + MEAN
"""A stage runs only if something reads it, and this is the cheapest reader."""
RNG = np.random.default_rng()
SCRATCH = tempfile.TemporaryDirectory()
ROOT = Path(SCRATCH.name)

Measure = Callable[[int], float]
"""Samples a second at a width."""


def noise(rows: int, width: int) -> Samples:
    return RNG.integers(-3000, 3000, (rows, width), "i2")


def rows_at(width: int) -> int:
    return max(SAMPLES // width, LEAST_ROWS)


@cache
def archive(width: int, rows: int) -> Path:
    folder = ROOT / f"archive-{width}-{rows}"
    recordings.write_archive(folder, noise(rows, width), RATE_HZ, FILE_SAMPLES // width)
    return folder


@cache
def starting_s(ranks: int) -> float:
    return min(batch(ROOT, MEAN, archive(1, 100), ranks=ranks).cpu_s for _ in range(3))


def in_batch(config: str, width: int, ranks: int = 0) -> float:
    return (
        rows_at(width)
        * width
        / (batch(ROOT, config, archive(width, rows_at(width)), 1, ranks).cpu_s - starting_s(ranks))
    )


def in_daemon(config: str, width: int) -> float:
    rows = rows_at(width)
    return rows * width / daemon_on_files(ROOT, config, archive(width, rows), START_S + (rows - 1) / RATE_HZ).cpu_s


INTERFACES: dict[str, Callable[[str, int], float]] = {
    "batch": in_batch,
    "mpi": partial(in_batch, ranks=2),
    "daemon": in_daemon,
}


@cache
def bank(width: int, count: int, length: int) -> Path:
    folder = ROOT / f"bank-{width}-{count}-{length}"
    for number in range(count):
        recordings.write_template(folder / f"{number}.h5", noise(width, length), np.zeros(width, "i4"), RATE_HZ)
    return folder


def stage(case: dict[str, Any], interface: str, width: int) -> float:
    keys = case["keys"]
    if "templates" in case:
        keys = keys.replace("'bank'", f"'{bank(width, *case['templates'])}'")
    reader = {"series": FIRST_COLUMN, "stacks": HDF5, "events": ""}[case.get("gives", "series")]
    if "templates" in case or "'all'" in keys:
        reader = MEAN
    return INTERFACES[interface](table("stage", keys) + reader, width)


def sink(keys: str, interface: str, width: int) -> float:
    """miniSEED takes up to 1,000 channels."""
    width = min(width, 1000) if "miniseed" in keys else width
    return INTERFACES[interface](table("sink", keys), width)


def reader(write: Callable[[Path, Samples, float], None], share: int, width: int) -> float:
    x = noise(rows_at(width) // share, width)
    write(ROOT / "recording", x, RATE_HZ)
    return x.size / (min(batch(ROOT, MEAN, ROOT / "recording").cpu_s for _ in range(2)) - starting_s(0))


def write_compressed(path: Path, x: Samples, rate_hz: float) -> None:
    recordings.write_prodml(path, x, rate_hz, compression="gzip", compression_opts=1, shuffle=True)


def publish_as_asn(publisher: Any, x: Samples, packet_rows: int, rate_hz: int) -> None:
    publisher.recv()
    width = x.shape[1]
    header = {"bytesPerPackage": 2 * width, "nPackagesPerMessage": packet_rows, "nChannels": width, "dataType": "short"}
    region = {"roiStart": 0, "roiEnd": width - 1, "roiDec": 1}
    publisher.send(json.dumps(header | {"dt": 1 / rate_hz, "dx": 4.0, "roiTable": [region]}).encode())
    for first in range(0, len(x), packet_rows):
        stamp_ns = START_S * 10**9 + first * 10**9 // rate_hz
        publisher.send(stamp_ns.to_bytes(8, "little") + x[first : first + packet_rows].tobytes())


def source(kind: str, packet_rows: int, width: int) -> float:
    """`replay` puts a second of data in a frame if that fits, so the rate sets the packets' length."""
    most_packets = 200 if kind == "mqtt" else 5000
    packet_rows = min(packet_rows, SAMPLES // 2 // width)
    packets = min(most_packets, SAMPLES // (3 if kind == "udp" else 1) // width // packet_rows or 1)
    x, port = noise(packets * packet_rows, width), free_port()
    recordings.write_prodml(ROOT / "played.h5", x, packet_rows)
    url = {"unix": f"unix://{ROOT}/socket", "mqtt": f"mqtt://127.0.0.1:{port}/das"}.get(
        kind, f"{kind}://127.0.0.1:{port}"
    )
    keys = {
        "unix": "path = 'socket'",
        "mqtt": f"url = 'mqtt://127.0.0.1:{port}'\ntopic = 'das'",
        "asn": f"url = 'tcp://127.0.0.1:{port}'",
    }.get(kind, f"listen = '127.0.0.1:{port}'")
    replay = [PROGRAM, "replay", "played.h5", "--to", url, "--speed", "0"]
    feed: Callable[[], object] = partial(subprocess.run, replay, cwd=ROOT, check=True, capture_output=True)
    with ExitStack() as stack:
        if kind == "mqtt":
            stack.enter_context(running(["mosquitto", "-p", str(port)], ROOT))
            wait_for("the broker", lambda: "running" in (ROOT / "mosquitto.log").read_text())
        if kind == "asn":
            publisher: Any = stack.enter_context(zmq.Context.instance().socket(zmq.XPUB))
            publisher.sndhwm = 0
            publisher.bind(f"tcp://127.0.0.1:{port}")
            feed = partial(publish_as_asn, publisher, x, packet_rows, packet_rows)
        config = f"[source]\ntype = '{kind}'\n{keys}\n{MEAN}"
        return x.size / daemon(ROOT, config, feed, START_S + (len(x) - 1) / packet_rows).cpu_s


def cases() -> Iterator[tuple[str, list[Measure]]]:
    for case in tomllib.loads((Path(__file__).parents[1] / "stages.toml").read_text())["case"]:
        yield f"stage {case['name']}", [partial(stage, case, interface) for interface in INTERFACES]
    sinks = {"hdf5": "type='hdf5'", "hdf5 compressed": "type='hdf5', compress=true", "miniseed": "type='miniseed'"}
    for name, keys in sinks.items():
        yield f"sink {name}", [partial(sink, keys, interface) for interface in INTERFACES]
    yield "reader time-major", [partial(reader, recordings.write_prodml, 1)]
    yield "reader channel-major", [partial(reader, partial(recordings.write_prodml, time_first=False), 1)]
    yield "reader compressed", [partial(reader, write_compressed, 3)]
    yield "reader TDMS", [partial(reader, recordings.write_tdms, 1)]
    yield "reader SEG-Y", [partial(reader, recordings.write_segy, 1)]
    yield "reader CSV", [partial(reader, recordings.write_csv, 10)]
    for kind in "tcp", "unix", "udp", "mqtt", "asn":
        yield f"source {kind}", [partial(source, kind, packet_rows) for packet_rows in (1, 100, 10_000)]


def main(words: list[str]) -> None:
    print(f"In each group: {', '.join(map(str, WIDTHS))} channels. Stages and sinks: {' | '.join(INTERFACES)}.")
    print("Readers: batch. Sources: the daemon, with packets of 1 | 100 | up to 10,000 rows.")
    for name, groups in cases():
        if not words or any(word in name for word in words):
            rates = [[measure(width) / 1e6 for width in WIDTHS] for measure in groups]
            slow = statistics.median(rate for group in rates for rate in group) / 3
            cells = ["".join(f"{rate:8.1f}{'!' if rate <= slow else ' '}" for rate in group) for group in rates]
            print(f"{name:27}{' |'.join(cells)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
