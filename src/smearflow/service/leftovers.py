"""Close what an earlier service left open on the Prefect server."""

from contextlib import suppress

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

_STOPPED = "`smearflow serve` was stopped. The next ingestion finishes the work."


def close_runs(tag: str | None) -> None:
    """Mark as crashed the unfinished flow and task runs that have `tag`, or with None all of them."""
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}, "tags": {"all_": [tag]} if tag else None}
    with get_client(sync_client=True) as client:
        for task_run in client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(unfinished)):
            client.set_task_run_state(task_run.id, Crashed(message=_STOPPED), force=True)
        for flow_run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(unfinished)):
            client.set_flow_run_state(flow_run.id, Crashed(message=_STOPPED), force=True)


def delete_schedule() -> None:
    """Version 0.1 ingested through a deployment, which would go on scheduling runs that nothing takes up."""
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        client.delete_deployment(client.read_deployment_by_name("ingest/inbox").id)
