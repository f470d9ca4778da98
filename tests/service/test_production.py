"""The commands of compose.yaml, on real PostgreSQL and SeaweedFS, with loopback addresses in place of containers."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pytest
import s3fs
import yaml
from drawing import write_cells
from serving import listening_on, serving, until

from smearflow.runtime import processes

COMPOSE = Path(__file__).parents[2] / "compose.yaml"
PASSWORD = "only4thistest4now"
NAMES = ["Mrs_Example", "Mr_Sample"]
_PORTS = r"\b(4200|5000|5432|8080|8333|8765|8766|8786|8888|9333)\b"


def test_the_compose_file_publishes_on_the_loopback_only():
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert published
    assert all(port.startswith("127.0.0.1:") for port in published)
    assert not any("network_mode" in service for service in services.values())


class Deployment:
    """Runs each service of the compose file as a process, in a folder of its own."""

    def __init__(self, stack, folder):
        self.stack, self.folder, self.processes = stack, folder, []
        text = COMPOSE.read_text()
        self.ports = {port: str(processes.free_port()) for port in re.findall(_PORTS, text)}
        text = re.sub(_PORTS, lambda found: self.ports[found[0]], text)
        text = re.sub(r"\$\{SMEARFLOW_PASSWORD.*?\}", PASSWORD, text).replace("${SMEARFLOW_NOTIFY:-}", '""')
        text = re.sub(
            r"0\.0\.0\.0|\b(s3|postgres|prefect|mlflow|scheduler)(?=:\d)|(?<=--host=)postgres", "127.0.0.1", text
        )
        self.file = yaml.safe_load(text)

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[str(port)]}"

    def command(self, name, line=None):
        line = line or self.file["services"][name]["command"]
        words = shlex.split(line) if isinstance(line, str) else line
        return [word.replace("/data", str(self.folder / name)) for word in words]

    def options(self, name, folder=None):
        home = self.folder / (folder or name)
        home.mkdir(exist_ok=True)
        environment = self.file["services"][name].get("environment", {})
        environment = {key: value.replace("/data", str(home)) for key, value in environment.items()}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"HOME": str(home), "TMPDIR": str(home), "PREFECT_HOME": str(home / ".prefect"), "PATH": path}
        return {"cwd": home, "env": os.environ | own | environment}

    def start(self, name, line=None, folder=None, **options):
        log = self.stack.enter_context((self.folder / f"{folder or name}.log").open("w"))
        options |= self.options(name, folder)
        process = psutil.Popen(line or self.command(name), stdout=log, stderr=log, **options)
        self.processes.append(process)
        self.stack.callback(self._kill, process)

    @staticmethod
    def _kill(process):
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()

    def run(self, name, line, **options):
        return subprocess.run(line, capture_output=True, text=True, timeout=400, **self.options(name) | options)

    def succeeds(self, name, line):
        for process in self.processes:
            logs = (path.read_text()[-1500:] for path in self.folder.glob("*.log"))
            assert process.poll() is None, f"{process.args} ended\n" + "\n".join(logs)
        return self.run(name, line).returncode == 0

    def wait_until_healthy(self, name):
        check = self.file["services"][name]["healthcheck"]["test"]
        if not isinstance(check, str):  # spare the machine a Python process for each try
            until(lambda: self.succeeds(name, ["true"]) and processes.answers(re.search(r"http://[^']*", check[-1])[0]))
        until(lambda: self.succeeds(name, shlex.split(check) if isinstance(check, str) else check[1:]))

    def start_postgres(self):
        """What the image's entry point does around the command."""
        home = self.options("postgres")["cwd"]
        (home / "password").write_text(PASSWORD)
        account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            account = {"user": "nobody"}
            shutil.chown(home, "nobody")
        setup = ["initdb", "-D", "data", "-U", "postgres", "--auth=scram-sha-256", "--pwfile=password", "--no-sync"]
        self.run("postgres", setup, check=True, **account)
        self.start("postgres", [*self.command("postgres"), "-D", "data", "-c", "unix_socket_directories="], **account)
        self.wait_until_healthy("postgres")
        self.sql("postgres", self.file["configs"]["databases"]["content"])

    def sql(self, database, statements):
        address = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.ports['5432']}/{database}"
        return self.run(
            "postgres", ["psql", "-At", "-v", "ON_ERROR_STOP=1", address], input=statements, check=True
        ).stdout

    def start_s3(self):
        # Left alone, SeaweedFS would add 10000 to each port for gRPC, and put sockets in /tmp.
        more = [f"-{part}.port.grpc={processes.free_port()}" for part in ("master", "volume", "filer", "s3")]
        more += [f"-{part}.localSocket={self.folder / part}.sock" for part in ("filer", "s3")]
        self.start("s3", [self.file["services"]["s3"]["entrypoint"], *self.command("s3"), *more])

    def smearflow(self, *arguments):
        """As `docker compose exec serve smearflow ...` would."""
        return self.python("from smearflow.cli import main; main()", *arguments)

    def python(self, script, *arguments):
        done = self.run("serve", [sys.executable, "-c", script, *arguments])
        print(done.stdout, done.stderr, file=sys.stderr)
        assert done.returncode == 0
        return done.stdout


@pytest.fixture
def deployment():
    if not all(map(shutil.which, ("postgres", "initdb", "psql", "pg_dump", "weed"))):
        pytest.skip("needs the programs of PostgreSQL and SeaweedFS on PATH")
    pytest.importorskip("psycopg", reason="needs the extra `server`")
    # pytest's own folders are closed to the account that runs PostgreSQL.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        Path(folder).chmod(0o711)
        deployment = Deployment(stack, Path(folder))
        deployment.start_s3()
        deployment.start_postgres()
        for name in ("prefect", "mlflow", "scheduler"):
            deployment.start(name)
        for number in range(deployment.file["services"]["worker"]["deploy"]["replicas"]):
            deployment.start("worker", folder=f"worker-{number}")
        for name in ("prefect", "mlflow"):
            deployment.wait_until_healthy(name)
        until(lambda: deployment.succeeds("bucket", deployment.command("bucket")))
        yield deployment


CORRECT = """
import smearflow
store = smearflow.open_store("s3://lab/store")
cells = store.cells()
store.correct(dict(zip(cells.cell_id, cells["sample"].map({"Mrs_Example": "blast", "Mr_Sample": "monocyte"}))))
"""
SAMPLES = 'import smearflow; print(smearflow.open_store("s3://lab/store").samples().to_json(orient="records"))'


@pytest.mark.slow
def test_ingest_correct_train_promote_reprocess_and_remove(deployment, tmp_path):
    s3 = s3fs.S3FileSystem(key="admin", secret=PASSWORD, endpoint_url=deployment.url(8333), use_listings_cache=False)
    line = deployment.command("serve")
    assert line[:2] == ["smearflow", "serve"]
    cluster = next(word for word in line if word.startswith("--scheduler="))
    with serving(*line[2:], **deployment.options("serve")) as service:
        service.line_with("Watching s3://lab/inbox")
        for name, label in zip(NAMES, ["blast", "monocyte"], strict=True):
            s3.put(str(write_cells(tmp_path / name, [label] * 6)), f"lab/inbox/{name}", recursive=True)
        for name in NAMES:
            service.line_with(f"{name}: ", "6 white cells")
        family = [each for process in deployment.processes for each in (process, *process.children(recursive=True))]
        for process in [*family, *service.processes()]:
            assert listening_on([process]) <= {"127.0.0.1"}, process.cmdline()
        for port, path in [(4200, "api/admin/version"), (5000, ""), (8333, "lab"), (8765, ""), (8766, "health")]:
            assert httpx.get(f"{deployment.url(port)}/{path}", timeout=60).status_code in (401, 403)

        deployment.python(CORRECT)
        deployment.smearflow("train", "--name=ourlab", cluster)
        deployment.smearflow("promote", "ourlab/1")
        deployment.smearflow("reprocess", "--model=ourlab", cluster)
        samples = {row["sample"]: row for row in json.loads(deployment.python(SAMPLES))}
        assert [samples[name]["n_corrected"] for name in NAMES] == [6, 6]
        assert all(row["model"].startswith("ourlab") for row in samples.values())
        assert samples["Mrs_Example"]["screen"] == "flagged"
        assert deployment.sql("mlflow", "SELECT alias, version FROM registered_model_aliases") == "champion|1\n"

        assert "ourlab" in deployment.smearflow("remove", "--sample=Mrs_Example", "--yes")
        s3.put(str(write_cells(tmp_path / "next", ["lymphocyte"])), "lab/inbox/next", recursive=True)
        service.line_with("next: ")
        assert httpx.get(service.address("Health"), timeout=60).json()["status"] == "ok"
        assert service.stop() == 0
    assert not [line for line in service.lines if "Failed" in line]
    assert {row["sample"] for row in json.loads(deployment.python(SAMPLES))} == {"Mr_Sample", "next"}
    kept = s3.find("lab/store") + s3.find("lab/mlflow")
    assert not [path for path, content in s3.cat(kept).items() if b"Mrs_Example" in path.encode() + content]

    address = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{deployment.ports['5432']}/prefect"
    history = deployment.run("postgres", ["pg_dump", "--data-only", address], check=True).stdout
    assert "smearflow.sample.flagged" in history
    assert not [name for name in NAMES if name in history]
