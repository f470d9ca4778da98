"""Everything that one machine needs to run unattended: Prefect with its schedule, and the MLflow UI."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from prefect.client.schemas.schedules import CronSchedule

from smearflow.errors import InputError
from smearflow.runtime import processes, server
from smearflow.runtime.processes import LOOPBACK, Child
from smearflow.storage.directory import StoreDirectory
from smearflow.tracking.runs import Tracker


@dataclass(frozen=True)
class Services:
    addresses: dict[str, str]
    children: list[Child]


def check_cron(cron: str) -> None:
    try:
        CronSchedule(cron=cron)
    except ValueError as error:
        raise InputError(f"{cron!r} is no cron expression. '0 2 * * *' is every night at two.") from error


@contextmanager
def running(directory: StoreDirectory, cron: str, ingestion: Mapping[str, object] | None) -> Iterator[Services]:
    """Yields once all answer. `ingestion` has the parameters of the scheduled flow, if there is to be one."""
    with ExitStack() as stack:
        port = processes.free_port()
        prefect = f"http://{LOOPBACK}:{port}"
        # The history of runs stays with a local store, apart from the database of one-off commands.
        home = (
            directory.url("prefect")
            if directory.is_local
            else stack.enter_context(TemporaryDirectory(prefix="smearflow-"))
        )
        env = {
            "PREFECT_HOME": home,
            "PREFECT_API_URL": f"{prefect}/api",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        env |= {"PREFECT_SERVER_CORS_ALLOWED_ORIGINS": prefect}  # by default any web page could call the API
        arguments: tuple[object, ...] = ("server", "start", "--host", LOOPBACK, "--port", port, "--analytics-off")
        children = [stack.enter_context(processes.child("The Prefect server", "prefect", *arguments, env=env))]
        tracker, mlflow = Tracker(directory.location), f"http://{LOOPBACK}:{(port := processes.free_port())}"
        if tracker.uri.startswith("http"):
            mlflow = tracker.uri
        else:
            arguments = (
                "server",
                "--backend-store-uri",
                tracker.uri,
                "--host",
                LOOPBACK,
                "--port",
                port,
                "--workers=1",
                "--no-serve-artifacts",
            )
            settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
            children.append(
                stack.enter_context(processes.child("The MLflow server", "mlflow", *arguments, env=settings))
            )
            children[-1].wait_for(f"{mlflow}/health")
        children[0].wait_for(f"{prefect}/api/health")
        if ingestion is not None:
            schedule = processes.child("The schedule", "smearflow.flows.schedule", cron, json.dumps(ingestion), env=env)
            children.append(stack.enter_context(schedule))
            children[-1].wait_for(f"{prefect}/api/deployments/name/ingest/inbox")
        if directory.is_local:
            directory.put(server.ANNOUNCEMENT, json.dumps({"prefect_api": f"{prefect}/api"}).encode())
            stack.callback(directory.remove, server.ANNOUNCEMENT)
        yield Services({"Prefect": prefect, "MLflow": mlflow}, children)
