import dataclasses
import json
import re
import subprocess
import sys
import uuid

import psutil
import pytest
import typer
from drawing import write_cells

import smearflow
from smearflow.cli import app
from smearflow.flows import analyze as flows
from smearflow.pipeline.recipe import Recipe


def marked(mark):
    """The processes that a command started, known by a variable that they inherit."""
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("SMEARFLOW_TEST") == mark]


def test_the_demo_runs_with_nothing_set_up_prints_only_its_result_and_leaves_no_process(command, tmp_path):
    mark = uuid.uuid4().hex
    done = command("demo", cwd=tmp_path, env={"SMEARFLOW_TEST": mark})
    assert (done.returncode, done.stderr) == (0, "")
    patterns = [
        "These images are drawn",
        "Found 2 samples in 48 files",
        "  drawn-leukaemia",
        "  drawn-normal",
        "Analysing .* 48/48",
    ]
    patterns += [
        r"drawn-leukaemia +1\d\d cells .* blasts 5\d.*  flagged$",
        r"drawn-normal +1\d\d cells .* blasts  0.0.*  not_flagged$",
        "Report: ",
        "To see",
    ]
    lines = done.stdout.splitlines()
    assert [bool(re.match(pattern, line)) for pattern, line in zip(patterns, lines, strict=True)] == [True] * 9, (
        done.stdout
    )
    assert not marked(mark)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("analyze nowhere --store s", "There is no file or folder nowhere."),
        ("analyze empty --store s", "There is no image in empty."),
        ("analyze cells --store s --pixel-size 10", "at 10 pixels per µm that is 0.1"),
        ("analyze cells --store cells", "not a smearflow store"),
        ("export out --store s", "There is no smearflow store at "),
        ("train labels.csv --store s", "blast: too small to split"),
    ],
)
def test_what_cannot_run_gets_one_line_and_status_2_and_leaves_nothing(command, tmp_path, arguments, words):
    (tmp_path / "empty").mkdir()
    write_cells(tmp_path / "cells", ["blast"])
    (tmp_path / "labels.csv").write_text("path,label\ncells/0.jpg,blast\n")
    done = command(*arguments.split(), cwd=tmp_path, env={"PREFECT_HOME": str(tmp_path / "home")})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr
    assert words in done.stderr
    assert not (tmp_path / "home" / "prefect.db").exists()
    assert not (tmp_path / "s").exists()


@pytest.mark.slow
def test_a_refused_file_gives_status_1_with_json_and_a_dry_run_changes_nothing(
    command, tmp_path, prefect_api, dask_address
):
    (write_cells(tmp_path / "[red]p1", ["blast"]) / "page.png").write_text("<html>")
    env = {"PREFECT_API_URL": prefect_api, "SMEARFLOW_STORE": "store"}
    done = command("analyze", ".", "--json", f"--scheduler={dask_address}", cwd=tmp_path, env=env)
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["analysed"], list(printed["refused"])) == (1, 2, [f"{tmp_path}/[red]p1/page.png"])
    assert [(row["sample"], row["n_counted"]) for row in printed["samples"]] == [("[red]p1", 1)]
    files = sorted((tmp_path / "store").rglob("*"))
    preview = command("reprocess", "--features=full", "--dry-run", cwd=tmp_path, env=env)
    assert "[red]p1: segment 0, measure 1, classify 0" in preview.stdout
    assert sorted((tmp_path / "store").rglob("*")) == files


@pytest.mark.slow
def test_evaluate_prints_one_json_object(command, tmp_path, prefect_api, dask_address):
    write_cells(tmp_path / "blast", ["blast", "blast", "monocyte"])
    write_cells(tmp_path / "neutrophil", ["segmented_neutrophil"])
    done = command("evaluate", tmp_path, "--json", f"--scheduler={dask_address}", env={"PREFECT_API_URL": prefect_api})
    assert json.loads(done.stdout)["accuracy"] == 0.75


def test_help_imports_none_of_the_heavy_libraries():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "smearflow", "--help"], capture_output=True, text=True, check=True
    )
    assert "analyze" in printed.stdout
    assert not re.search(r"\| +(numpy|pandas|prefect|mlflow)$", printed.stderr, re.MULTILINE)


def test_the_version_is_printed(command):
    assert command("--version").stdout == f"smearflow {smearflow.__version__}\n"


def test_each_option_of_the_recipe_is_a_parameter_of_every_flow_and_an_option_of_the_commands():
    names = {field.name for field in dataclasses.fields(Recipe)}
    for flow in (flows.analyze, flows.ingest, flows.reprocess):
        assert names < set(flow.parameters.properties)
    for name in ("analyze", "reprocess"):
        options = {option.name for option in typer.main.get_command(app).commands[name].params}
        assert names - options == {"pixel_size_um"}
        assert "pixel_size" in options
