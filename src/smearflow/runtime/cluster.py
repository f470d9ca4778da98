"""Dask workers on this machine, one process to a core."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.config
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security

from smearflow.errors import InputError
from smearflow.runtime import processes

_ANY_PORT = f"{processes.LOOPBACK}:0"
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_WORKER_SETTINGS = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    # Dask's watch on itself would take a twentieth of a core from each idle worker.
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
    # Giving memory back at Dask's 64 kB costs page faults.
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}
_SCHEDULER_SETTINGS = {
    # A task that kills its worker is not tried again as it is: the flow splits it to find the image at fault.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    # Dask listens for HTTP even without its dashboard, and asks for no key there. So it gets no page to serve.
    "distributed.scheduler.http.routes": [],
}


def worker_count(workers: int | None, scheduler: str | None) -> int:
    """How many local workers to start: `workers`, or one per core. It cannot be given along with a `scheduler`."""
    if workers is not None and scheduler:
        raise InputError("Give --workers or --scheduler, not both.")
    if workers is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    return workers or int(CPU_COUNT)


def _write_key(folder: Path) -> str:
    """A new certificate with its key. Whoever can talk to Dask can run code, so every connection must show it.

    Dask's own temporary certificate would expire under a service that runs for a year.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=smearflow")
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), datetime(2000, 1, 1), datetime(2100, 1, 1)
    ).sign(key, hashes.SHA256())
    file = folder / "cluster.pem"
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file.write_bytes(private + certificate.public_bytes(Encoding.PEM))
    return str(file)


@contextmanager
def local_scheduler() -> Iterator[str]:
    """Run a Dask scheduler, and yield its address. Only this process and its `local_workers` have the key to it."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with TemporaryDirectory(prefix="smearflow-", ignore_cleanup_errors=True) as scratch:
        key = _write_key(Path(scratch))
        keys = {f"distributed.comm.tls.{name}": key for name in ("ca-file", "scheduler.cert", "client.cert")}
        with (
            dask.config.set(_SCHEDULER_SETTINGS | keys),
            LocalCluster(
                n_workers=0,
                host=processes.LOOPBACK,
                protocol="tls://",
                security=Security(require_encryption=True),
                silence_logs=logging.CRITICAL,
                scheduler_kwargs={"dashboard": False, "dashboard_address": _ANY_PORT},
            ) as cluster,
        ):
            yield cluster.scheduler_address


@contextmanager
def local_workers(address: str, count: int) -> Iterator[processes.Child]:
    """Start workers for the length of the block. They join as they come up, and one that dies is replaced.

    They are started as `dask worker`, not by multiprocessing, which would run the caller's script again in each.

    Parameters
    ----------
    address : str
        That of a `local_scheduler`.
    count : int
        How many processes, of one thread each.
    """
    key = dask.config.get("distributed.comm.tls.ca-file")
    options = {
        "nworkers": count,
        "nthreads": 1,
        "host": processes.LOOPBACK,
        "protocol": "tls",
        "tls-ca-file": key,
        "tls-cert": key,
        "memory-limit": 0,
        "local-directory": Path(key).parent,
        "dashboard-address": _ANY_PORT,
        "preload": "smearflow.tasks.preload",
    }
    arguments = [address, "--no-dashboard", *(f"--{name}={value}" for name, value in options.items())]
    environment = _ONE_THREAD | _WORKER_SETTINGS
    with processes.child("The Dask workers", "distributed.cli.dask_worker", *arguments, env=environment) as workers:
        yield workers


def wait_for_workers(address: str, count: int, workers: processes.Child) -> None:
    """Return once `count` workers have joined the scheduler at `address`, or raise if their process ends."""
    with Client(address, set_as_default=False, timeout=120) as client:
        while len(client.nthreads()) < count:
            workers.check()
            time.sleep(0.2)


@contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """A `local_scheduler` with that many `local_workers`. Yields its address at once."""
    with local_scheduler() as address, local_workers(address, workers):
        yield address
