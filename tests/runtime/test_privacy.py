"""What a Prefect server learns of a flow, when it is the store's own and when it is not."""

import os
from pathlib import Path

import httpx
import pytest
from prefect import get_client
from prefect.settings import get_current_settings

from smearflow.errors import InputError
from smearflow.runtime import server
from smearflow.runtime.privacy import is_own_server, private_flow, private_task

NAME = "Mrs_Example"


@private_task(name="read")
def read(path):
    raise InputError(f"{path} is damaged.")


@private_flow(name="private-subflow")
def subflow(path: str):
    read(path)


@private_flow(name="private-flow")
def flow(inputs: list[str], store: str, workers: int = 3, fail: bool = True):
    if fail:
        subflow(inputs[0])
    return is_own_server(), str(get_client().api_url)


def records(table="flow_runs"):
    server.flush()
    settings = get_current_settings()
    query = {} if table == "logs" else {"sort": "START_TIME_DESC", "limit": 2}
    return httpx.post(f"{settings.api.url}/{table}/filter", json=query, headers=settings.client.custom_headers).text


@pytest.fixture
def temporary_server():
    with server.prefect_server(None) as wait:
        wait()
        yield get_current_settings()


def test_called_from_python_a_flow_leaves_nothing_in_prefects_home_and_its_server_needs_a_secret(tmp_path):
    is_own, api = flow([NAME], str(tmp_path), fail=False)
    assert not is_own
    assert httpx.get(f"{api}health").status_code == 401
    with pytest.raises(InputError, match=NAME):
        flow.with_options(name="renamed")([NAME], str(tmp_path))
    files = [path for path in Path(os.environ["PREFECT_HOME"], "storage").rglob("*") if path.is_file()]
    assert not any(path.read_bytes() for path in files)
    assert get_current_settings().api.url is None


def test_another_server_gets_numbers_and_the_kind_of_error_and_the_caller_gets_its_text(temporary_server, tmp_path):
    with pytest.raises(InputError, match=f"{NAME} is damaged"):
        flow([NAME] * 8000, str(tmp_path))
    said = records() + records("logs") + records("task_runs")
    assert NAME not in said
    assert str(tmp_path) not in said
    assert '"workers":3' in said
    assert "InputError" in said


def test_the_stores_own_server_gets_paths_and_causes_even_of_very_many_inputs(temporary_server, tmp_path):
    secret = temporary_server.client.custom_headers["Authorization"].split()[1]
    with server.using(temporary_server.api.url, secret, own=True):
        with pytest.raises(InputError):
            flow([f"Mr_Own/{'x' * 80}"] * 8000, str(tmp_path))
        said = records()
    assert "x is damaged" in said
    assert "and 7950 more" in said
