"""What the daemon needs on simulated fibres of int16, with all that `init` writes, and with 50 templates besides."""

import tempfile
from pathlib import Path

import numpy as np
from command import daemon_on_files, output, table
from recordings import START_S, write_template

ARRAYS = (500, 200), (2000, 500), (4000, 1000), (10_000, 1000)
SAMPLES = 300_000_000
TEMPLATES, TEMPLATE_HZ, TEMPLATE_ROWS, TEMPLATE_CHANNELS = 50, 100, 400, 500


def matching(site: Path, channels: int) -> str:
    """On channels spread over the whole fibre."""
    rng = np.random.default_rng()
    for number in range(TEMPLATES):
        waveforms = rng.standard_normal((TEMPLATE_CHANNELS, TEMPLATE_ROWS))
        write_template(site / f"bank/{number}.h5", waveforms, rng.integers(0, 201, TEMPLATE_CHANNELS), TEMPLATE_HZ)
    stages = [
        f"name='few', type='select', input='source', every={channels // TEMPLATE_CHANNELS}",
        f"name='slow', type='resample', rate_hz={TEMPLATE_HZ}",
        "name='band', type='bandpass', low_hz=2, high_hz=15",
        "type='template_match', templates='bank'",
        "type='threshold'",
    ]
    return "".join(table("stage", keys) for keys in stages)


def measure(site: Path, channels: int, rate_hz: int) -> str:
    seconds, start = min(600, SAMPLES // channels // rate_hz), np.datetime64(START_S, "s")
    shape = f"--channels {channels} --rate-hz {rate_hz} --spacing-m 2 --int16"
    output(site, f"simulate in {shape} --start {start} --duration-s {seconds} --file-s 10 --quakes-per-hour 10")
    fitted = output(site, "init in")
    stages = fitted[fitted.index("[[stage]]") :]
    line = f"{channels} channels at {rate_hz} Hz, {2 * channels * rate_hz * 86_400 / 1e9:.0f} GB a day"
    for config in stages, stages + matching(site, channels):
        cost = daemon_on_files(site, config, site / "in", START_S + seconds - 1 / rate_hz)
        line += f" | {cost.cpu_s / seconds:.3f} cores, {cost.peak_bytes / 1e6:.0f} MB"
    return line


if __name__ == "__main__":
    for array in ARRAYS:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Path(folder), *array), flush=True)
