"""Runs the built program, and measures what it costs. `STRAINWATCH` names it; `strainwatch-mpi` lies beside it."""

import os
import resource
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

PROGRAM = os.environ.get("STRAINWATCH", str(Path(__file__).parents[2] / "target/release/strainwatch"))
PATIENCE_S = 120
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
}


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float


class DaemonCost(NamedTuple):
    cpu_s: float
    peak_bytes: int


def table(name: str, keys: str) -> str:
    """A `[[name]]` table, from keys with a comma and a space between them."""
    return f"[[{name}]]\n" + keys.replace(", ", "\n") + "\n"


def children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def configure(site: Path, config: str) -> None:
    (site / "site.toml").write_text(config)
    shutil.rmtree(site / "out", ignore_errors=True)


def batch(site: Path, config: str, data: Path, threads: int = 1, ranks: int = 0) -> Cost:
    """Into an empty `site/out`. With ranks, the cost includes the launcher's."""
    configure(site, config)
    program = ["mpirun", "--oversubscribe", "-n", str(ranks), f"{PROGRAM}-mpi"] if ranks else [PROGRAM]
    words = [*program, "batch", "site.toml", str(data), "--threads", str(threads)]
    used_s, began = children_cpu_s(), time.perf_counter()
    done = subprocess.run(words, cwd=site, env=os.environ | MPI_SETTINGS, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(children_cpu_s() - used_s, time.perf_counter() - began)


def output(site: Path, words: str) -> str:
    return subprocess.run([PROGRAM, *words.split()], cwd=site, check=True, capture_output=True, text=True).stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.05)


@contextmanager
def running(words: list[str], site: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (site / f"{Path(words[0]).name}.log").open("w") as log:
        process = subprocess.Popen(words, cwd=site, stderr=log, env=os.environ | {"RAYON_NUM_THREADS": "1"})
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def daemon(site: Path, config: str, feed: Callable[[], object], last_s: float) -> DaemonCost:
    """What the daemon spends from the start of `feed`. It is stopped once it has the sample at `last_s`, in Unix time."""
    port = free_port()
    configure(site, f"catch_up_s = 1e6\n{config}[monitor]\nlisten = '127.0.0.1:{port}'\n")
    with running([PROGRAM, "run", "site.toml"], site) as process:

        def metrics() -> dict[str, str]:
            if process.poll() is not None:
                raise RuntimeError((site / "strainwatch.log").read_text())
            try:
                with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
                    lines = answer.read().decode().splitlines()
            except OSError:
                return {}
            return dict(line.rsplit(" ", 1) for line in lines if line.startswith("strainwatch_"))

        wait_for("the daemon", metrics)
        # Linux's clock of another process's CPU time, which unlike /proc has nanoseconds.
        starting_s = time.clock_gettime((~process.pid << 3) | 2)
        feed()
        wait_for("the data", lambda: float(metrics().get("strainwatch_data_time_seconds", 0)) > last_s - 1e-3)
        peak_kib = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        used_s = children_cpu_s()
        process.terminate()
        process.wait()
        return DaemonCost(children_cpu_s() - used_s - starting_s, 1024 * int(peak_kib))


def daemon_on_files(site: Path, config: str, data: Path, last_s: float) -> DaemonCost:
    """The recordings come into its watched folder at once."""
    with tempfile.TemporaryDirectory(dir=site) as watched:

        def feed() -> None:
            for path in sorted(data.glob("*.h5")):
                Path(watched, f".{path.name}").hardlink_to(path)
                Path(watched, f".{path.name}").rename(Path(watched, path.name))

        return daemon(site, f"[source]\ntype = 'directory'\npath = '{watched}'\n{config}", feed, last_s)
