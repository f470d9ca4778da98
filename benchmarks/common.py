"""What the benchmarks share. Import it first: it holds the numerical libraries to one thread."""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from smearflow.runtime import processes

SMEARFLOW = (sys.executable, "-m", "smearflow")


def median_ms(work, inputs):
    """After one call that loads and compiles."""
    inputs, times = list(inputs), []
    work(inputs[0])
    for item in inputs:
        start = time.perf_counter()
        work(item)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def percent(hits):
    return f"{100 * np.mean(hits):.1f}"


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


@dataclass
class Run:
    seconds: float
    flow_mb: float
    worker_mb: float


def timed(*line, env=None):
    """A command's wall time, and the peak memory of its own process and of its largest worker."""
    start, own, workers = time.perf_counter(), 0, 0
    with psutil.Popen(list(map(str, line)), stdout=subprocess.DEVNULL, env=os.environ | (env or {})) as process:
        children, turn = [], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if (turn := turn + 1) % 20 == 0:
                    children = [
                        child for child in process.children(recursive=True) if "spawn_main" in " ".join(child.cmdline())
                    ]
                own = max(own, process.memory_info().rss)
                workers = max([workers, *(child.memory_info().rss for child in children)])
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, line))} ended with status {process.returncode}")
    return Run(time.perf_counter() - start, own / 1e6, workers / 1e6)


@contextmanager
def prefect_server():
    """Yields the environment in which commands use a server that is already running."""
    port = processes.free_port()
    line = "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui"
    # A database of its own, since the user's may hold an earlier deployment of the same name.
    with TemporaryDirectory() as home, processes.child("Prefect", *line, env={"PREFECT_HOME": home}) as server:
        server.wait_for(f"http://127.0.0.1:{port}/api/health")
        yield {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}


def write_archive(folder, sources, count, per_sample):
    """Copies of real images, each made unique by a few bytes after its end."""
    contents = [path.read_bytes() for path in sources]
    for number in range(count):
        path = folder / f"s{number // per_sample:05}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents[number % len(contents)] + str(number).encode())
    return folder
