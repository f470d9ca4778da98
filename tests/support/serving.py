"""Run `smearflow serve` as a user does, and take its notifications."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil


def until(condition, limit_s=500):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def listening_on(processes):
    return {link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"}


@contextmanager
def webhook():
    """A server with `url`, the `messages` that it took, and the HTTP `status` that it answers with."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.messages.append(message)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.messages, server.status = f"http://127.0.0.1:{server.server_port}/hook", [], 200
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Service:
    """A running `smearflow serve`, with the `lines` that it has printed."""

    def __init__(self, process):
        self.process, self.lines = process, []
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            print(line, end="", file=sys.stderr)  # shown if the test fails
            self.lines.append(line.rstrip())

    def line_with(self, *texts):
        def found():
            lines = [line for line in self.lines if all(text in line for text in texts)]
            assert lines or self.process.poll() is None, "\n".join(self.lines)
            assert "Traceback (most recent call last):" not in self.lines, "\n".join(self.lines)
            return lines

        try:
            return until(found)[0]
        except AssertionError as error:
            raise AssertionError(f"no line with {texts} in:\n" + "\n".join(self.lines)) from error

    def address(self, name):
        return self.line_with(f"{name}: http").removeprefix(f"{name}: ")

    def processes(self):
        return [psutil.Process(self.process.pid), *psutil.Process(self.process.pid).children(recursive=True)]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(timeout=120)


@contextmanager
def serving(*arguments, env=None, **options):
    line = [sys.executable, "-m", "smearflow", "serve", *map(str, arguments)]
    env = os.environ | (env or {})
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env, **options
    ) as process:
        try:
            yield Service(process)
        finally:
            process.kill()
