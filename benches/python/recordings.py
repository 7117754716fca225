"""Writes samples, shaped (time, channel), in the formats that strainwatch reads."""

import struct
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]

START_S = 1_700_006_400
"""A midnight, so that stacks and tasks start with the data."""
SPACING_M = 4.0
RAW = "Acquisition/Raw[0]"


def write_prodml(
    path: Path, x: Samples, rate_hz: float, first_row: int = 0, time_first: bool = True, **storage: Any
) -> None:
    stamps = START_S * 10**6 + np.round((first_row + np.arange(len(x))) * 1e6 / rate_hz).astype("i8")
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        data = file.create_dataset(f"{RAW}/RawData", data=x if time_first else x.T, **storage)
        data.attrs["Dimensions"] = np.array([b"time", b"locus"] if time_first else [b"locus", b"time"])
        for dataset in data, file.create_dataset(f"{RAW}/RawDataTime", data=stamps):
            for name, stamp in ("PartStartTime", stamps[0]), ("PartEndTime", stamps[-1]):
                dataset.attrs[name] = np.bytes_(f"{np.datetime64(int(stamp), 'us')}+00:00")
        file[RAW].attrs["OutputDataRate"] = float(rate_hz)
        file["Acquisition"].attrs.update(
            schemaVersion=np.bytes_("2.1"),
            uuid=np.bytes_("00000000-0000-4000-8000-000000000001"),
            PulseRate=float(rate_hz),
            PulseWidth=50.0,
            NumberOfLoci=x.shape[1],
            StartLocusIndex=0,
            SpatialSamplingInterval=SPACING_M,
            GaugeLength=10.0,
        )


def write_archive(folder: Path, x: Samples, rate_hz: float, file_rows: int) -> None:
    for first in range(0, len(x), file_rows):
        write_prodml(folder / f"{first:010}.h5", x[first : first + file_rows], rate_hz, first)


def write_tdms(path: Path, x: Samples, rate_hz: float) -> None:
    """One segment of interleaved int16, as Silixa writes it."""

    def text(words: str) -> bytes:
        return struct.pack("<I", len(words)) + words.encode()

    seconds_from_1904 = START_S + 2_082_844_800
    metadata = struct.pack("<I", x.shape[1] + 1) + text("/") + struct.pack("<II", 2**32 - 1, 3)
    metadata += text("SamplingFrequency[Hz]") + struct.pack("<Id", 10, rate_hz)
    metadata += text("SpatialResolution[m]") + struct.pack("<Id", 10, SPACING_M)
    metadata += text("GPSTimeStamp") + struct.pack("<IQq", 0x44, 0, seconds_from_1904)
    index = struct.pack("<IIIQI", 20, 2, 1, len(x), 0)
    metadata += b"".join(text(f"/'Measurement'/'{channel}'") + index for channel in range(x.shape[1]))
    lead_in = struct.pack("<4sIIQQ", b"TDSm", 0x2E, 4713, len(metadata) + 2 * x.size, len(metadata))
    path.write_bytes(lead_in + metadata + x.astype("<i2").tobytes())


def write_segy(path: Path, x: Samples, rate_hz: float) -> None:
    """Revision 2, with a trace of big-endian floats for each channel."""
    header, interval_us = bytearray(b"C 1".ljust(3200) + bytes(400)), round(1e6 / rate_hz)
    struct.pack_into(">H6xH", header, 3216, interval_us, 5)
    struct.pack_into(">I", header, 3268, len(x))
    header[3500] = 2
    trace_header, start = bytearray(240), datetime.fromtimestamp(START_S, UTC).timetuple()
    struct.pack_into(">2H", trace_header, 156, start.tm_year, start.tm_yday)
    path.write_bytes(header + b"".join(trace_header + trace.astype(">f4").tobytes() for trace in x.T))


def write_csv(path: Path, x: Samples, rate_hz: float) -> None:
    times = np.datetime64(START_S, "s") + (np.arange(len(x)) * 1e3 / rate_hz).astype("m8[ms]")
    lines = ["time," + ",".join(f"s{channel}" for channel in range(x.shape[1]))]
    lines += [f"{time}," + ",".join(map(str, row)) for time, row in zip(times, x.tolist(), strict=True)]
    path.write_text("\n".join(lines))


def write_template(path: Path, waveforms: Samples, moveouts: Samples, rate_hz: float) -> None:
    """`waveforms` are shaped (channel, sample)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(waveforms=waveforms.astype("f4"), moveouts=moveouts, weights=np.ones(len(waveforms)))
        file.attrs["rate_hz"] = rate_hz
