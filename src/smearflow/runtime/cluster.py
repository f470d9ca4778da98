"""Dask workers on this machine, one process to a core."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import dask.config
from dask.system import CPU_COUNT
from distributed import LocalCluster

from smearflow.errors import InputError
from smearflow.runtime import processes

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_WORKER_SETTINGS = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_": str(
        256 << 20
    ),  # Dask's 64 kB costs page faults
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}
# A task that kills its worker is not tried again as it is: the flow splits it to find the image at fault.
_SCHEDULER_SETTINGS = {"distributed.scheduler.allowed-failures": 0, "distributed.worker.profile.enabled": False}


def worker_count(workers: int | None, scheduler: str | None) -> int:
    if workers is not None and scheduler:
        raise InputError("Give --workers or --scheduler, not both.")
    if workers is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    return workers or int(CPU_COUNT)


@contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """Yields the scheduler's address at once; the workers join as they come up.

    They are started as `dask worker`, not by multiprocessing, which would run the caller's script again in each.
    """
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    scheduler = {"dashboard": False, "dashboard_address": f"{processes.LOOPBACK}:0"}
    with (
        dask.config.set(_SCHEDULER_SETTINGS),
        TemporaryDirectory(prefix="smearflow-", ignore_cleanup_errors=True) as scratch,
        LocalCluster(
            n_workers=0, host=processes.LOOPBACK, silence_logs=logging.CRITICAL, scheduler_kwargs=scheduler
        ) as cluster,
    ):
        options = {
            "nworkers": workers,
            "nthreads": 1,
            "host": processes.LOOPBACK,
            "memory-limit": 0,
            "local-directory": scratch,
        }
        options |= {"dashboard-address": f"{processes.LOOPBACK}:0", "preload": "smearflow.tasks.preload"}
        arguments = [
            cluster.scheduler_address,
            "--no-dashboard",
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        with processes.child(
            "The Dask workers", "distributed.cli.dask_worker", *arguments, env=_ONE_THREAD | _WORKER_SETTINGS
        ):
            yield cluster.scheduler_address
