"""Usage: headline.py [WORD...]. The whole `batch` command on one thread against each peer's kernel on arrays in memory.

Both are timed in CPU seconds, taking turns, and the best of three counts. Then two threads race one by the clock.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from command import batch, output, table
from eqcorrscan.utils.correlate import fftw_multi_normxcorr
from recordings import Samples, write_archive, write_template
from scipy import fft, signal

RNG = np.random.default_rng()
BANDPASS = table("stage", "type='bandpass', low_hz=2, high_hz=15")
HDF5 = table("sink", "type='hdf5'")


class Race(NamedTuple):
    """`work` and `peer_work` count input samples, times the templates or sources."""

    config: str
    work: int
    peer_name: str
    peer: Callable[[], object]
    peer_work: int


def noise(*shape: int) -> Samples:
    return RNG.standard_normal(shape, "f4")


def preprocess(site: Path) -> Race:
    counts = RNG.integers(-3000, 3000, (60_000, 4000), "i2")
    write_archive(site / "in", counts, 1000, 10_000)
    mean = table("stage", "type='reduce', statistic='mean', channels='all'")
    config = table("stage", "type='resample', rate_hz=100") + BANDPASS + mean + HDF5
    # SciPy's fastest way is one recursive filter and then every tenth sample, on a few channels at a time.
    filters, groups = signal.butter(4, (2, 15), "bandpass", output="sos", fs=1000), counts[:20_000, :960].T.copy()

    def peer() -> None:
        for group in groups.reshape(60, 16, -1):
            signal.sosfilt(filters, group)[:, ::10].astype("f4")

    return Race(config, counts.size, "SciPy", peer, groups.size)


def similarity(site: Path) -> Race:
    step, max_lag, offset, x = 50, 25, 10, noise(60_000, 2000)
    write_archive(site / "in", x, 500, 30_000)
    keys = f"type='similarity', window_s=1.002, max_lag_s=0.05, step_s=0.1, neighbour_channels={offset}"
    rows, columns = 5000, 256
    part = x[: rows + 2 * max_lag, : columns + 2 * offset].copy()

    def steps(lag: int, shift: int) -> Samples:
        return part[max_lag + lag :, offset + shift :][:rows, :columns].reshape(-1, step, columns)

    def peer() -> None:
        """Only the sums of products for each step: no windows, no norms."""
        for shift in -offset, offset:
            for lag in range(-max_lag, max_lag + 1):
                np.einsum("stc,stc->sc", steps(0, 0), steps(lag, shift))

    return Race(table("stage", keys) + HDF5, x.size, "NumPy", peer, rows * columns)


def matching(method: str, count: int, seconds: int, site: Path, has_traffic: bool = False) -> Race:
    channels, length = 500, 400
    filters = signal.butter(4, (2, 15), "bandpass", output="sos", fs=100)
    for number in range(count):
        waveforms, moveouts = signal.sosfilt(filters, noise(channels, length)), RNG.integers(0, 201, channels)
        write_template(site / f"bank/{number}.h5", waveforms, moveouts, 100)
    if has_traffic:
        fibre = f"--channels {channels} --rate-hz 100 --duration-s {seconds} --quakes-per-hour 5"
        output(site, f"simulate in {fibre} --seed {RNG.integers(1000)}")
    else:
        write_archive(site / "in", noise(100 * seconds, channels), 100, 6000)
    keys = f"type='template_match', templates='bank', method='{method}', device='cpu'"
    config = BANDPASS + table("stage", keys) + table("stage", "type='threshold'")
    # EQcorrscan is at its fastest with 32 templates at a time and transforms of 2,048 points.
    group, rows, names = 32, 90_000, [f"c{channel}" for channel in range(40)]
    streams, templates = ({name: noise(*shape) for name in names} for shape in [(rows,), (group, length)])
    pads = {name: RNG.integers(0, 201, group) for name in names}

    def peer() -> None:
        fftw_multi_normxcorr(
            templates.copy(), streams, pads, names, cores_inner=1, cores_outer=1, stack=True, fft_len=2048
        )

    return Race(config, count * channels * 100 * seconds, "EQcorrscan", peer, group * len(names) * rows)


def interferometry(site: Path) -> Race:
    rate_hz, segments, sources, x = 125, 10, 32, noise(75_000, 2000)
    write_archive(site / "in", x, rate_hz, 7500)
    keys = "type='interferometry', source_every=63, segment_s=60, max_lag_s=2, normalise='one_bit', whiten_hz=[1,20]"
    part, points = x[:, :128].T.reshape(128, segments, -1).copy(), 8000
    band = slice(1 * points // rate_hz, 20 * points // rate_hz + 1)

    def peer() -> None:
        """One product of matrices for each frequency sums the segments, and each pair is inverted once."""
        phases = fft.rfft(np.sign(part), points)[:, :, band]
        phases = np.moveaxis(phases / np.maximum(abs(phases), 1e-20), 2, 0).copy()
        cross = np.zeros((sources, len(part), points // 2 + 1), "c8")
        cross[:, :, band] = np.moveaxis(np.matmul(phases[:, :sources].conj(), phases.mT), 0, 2)
        fft.irfft(cross)

    return Race(table("stage", keys) + HDF5, sources * x.size, "SciPy", peer, sources * part.size)


RACES: dict[str, Callable[[Path], Race]] = {
    "preprocess": preprocess,
    "similarity": similarity,
    "exact": partial(matching, "exact", 64, 900),
    "screened": partial(matching, "auto", 256, 3600),
    "screened in traffic": partial(matching, "auto", 128, 900, has_traffic=True),
    "interferometry": interferometry,
}


def cpu_s(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def run(name: str, site: Path) -> None:
    race = RACES[name](site)
    os.sync()
    ours = partial(batch, site, race.config, site / "in")
    rounds = [(*ours(threads=1), ours(threads=2).wall_s, cpu_s(race.peer)) for _ in range(3)]
    our_s, one_s, two_s, peer_s = np.min(rounds, axis=0)
    rate, peer_rate = race.work / our_s / 1e6, race.peer_work / peer_s / 1e6
    print(
        f"{name}: {rate:.0f} M/s, {race.peer_name} {peer_rate:.0f} M/s, ratio {rate / peer_rate:.1f};",
        f"{one_s:.2f} s on one thread, {one_s / two_s:.2f} times as fast on two",
        flush=True,
    )


if __name__ == "__main__":
    for wanted in [name for name in RACES if any(word in name for word in sys.argv[1:] or [""])]:
        with tempfile.TemporaryDirectory() as folder:
            run(wanted, Path(folder))
