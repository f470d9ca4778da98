"""Put the service together, and run it until it is stopped."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from smearflow.errors import InputError, SmearflowError
from smearflow.flows.analyze import ingest
from smearflow.inputs import discovery, settling
from smearflow.paths import locate, open_path
from smearflow.pipeline import checks
from smearflow.pipeline.recipe import Recipe
from smearflow.review import app as review
from smearflow.runtime import access, cluster
from smearflow.runtime.processes import LOOPBACK, Child
from smearflow.runtime.watcher import InboxWatcher, next_look
from smearflow.service import health, notifications, servers
from smearflow.service.announcing import Announcer
from smearflow.service.verdicts import Verdicts
from smearflow.service.work import Work
from smearflow.storage.store import open_store

EVERY_MINUTE = "* * * * *"
_STEP_S = 0.1


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `smearflow serve`; its help says what each means."""

    store: str
    recipe: Recipe
    inbox: str | None = None
    cron: str = EVERY_MINUTE
    settle_s: float = settling.SETTLE_S
    notify: Sequence[str] = ()
    notify_names: bool = False
    host: str = LOOPBACK
    port: int = 0
    health_port: int = 0
    workers: int | None = None
    scheduler: str | None = None


def _check(options: Options) -> None:
    """All that can be found wrong is found before anything starts."""
    next_look(options.cron, datetime.now())
    cluster.worker_count(options.workers, options.scheduler)
    notifications.targets(options.notify)
    if options.notify_names and not options.notify:
        raise InputError("--notify-names needs an address to send to. Give that with --notify.")
    if options.inbox:
        discovery.find([options.inbox], may_be_empty=True)
        if open_path(locate(options.inbox)).is_file():
            raise InputError(f"--watch takes a folder, and {options.inbox} is a file.")
    checks.check(options.recipe, options.store)


def _watcher(inbox: str, options: Options) -> InboxWatcher:
    sheet, rule = options.recipe.samples, str(options.recipe.sample_from or "folder")
    shared_folders = bool(sheet) or not (rule == "folder" or rule.isdecimal())

    def sheet_stamp() -> object:
        return discovery.describe(locate(sheet)) if sheet and open_path(locate(sheet)).exists() else None

    watched = settling.Inbox(inbox, settling.Arrivals(options.settle_s, shared_folders=shared_folders))
    return InboxWatcher(watched.look, options.cron, sheet_stamp, shared_folders=shared_folders)


def _health(work: Work, notifier: notifications.Notifier) -> dict[str, Any]:
    state = work.health() | {"notifications_undelivered": notifier.undelivered}
    is_failing = state["failure"] or state["notifications_undelivered"]
    return {"status": "failing" if is_failing else "ok"} | state


def _keep_working(work: Work, children: list[Child], announcer: Announcer, should_stop: Callable[[], bool]) -> None:
    while not should_stop():
        try:
            for child in children:
                child.check()
        except SmearflowError as error:
            announcer.failed(error)
            raise
        work.step(time.monotonic())
        time.sleep(_STEP_S)


def run(options: Options, say: Callable[[str], None], should_stop: Callable[[], bool]) -> None:
    """Serve a store until it is stopped or interrupted, or until one of its servers dies.

    Parameters
    ----------
    options : Options
    say : callable
        Takes each line for the terminal.
    should_stop : callable
        Asked between runs.
    """

    def say_with_time(line: str) -> None:
        say(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {line}")

    _check(options)
    for name in ("distributed", "EventsWorker", "tifffile", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    store, inbox = open_store(options.store), locate(options.inbox) if options.inbox else ""
    directory, scheduler = store.directory, options.scheduler
    count = cluster.worker_count(options.workers, scheduler)
    watcher = workers = None
    with ExitStack() as stack:
        stack.enter_context(servers.sole_service(directory))
        review_address = stack.enter_context(review.serving(open_store(options.store), options.port, options.host))
        senders = notifications.targets(options.notify)
        notifier = notifications.Notifier(directory, senders, say_with_time, with_names=options.notify_names)
        announcer = Announcer(say_with_time, notifier, review_address.partition("?")[0])
        if inbox:
            watcher = _watcher(inbox, options)
            stack.enter_context(watcher.watching(inbox, directory.location))
            if not scheduler:
                scheduler = stack.enter_context(cluster.local_scheduler())
                workers = stack.enter_context(cluster.local_workers(scheduler, count))
        parameters = options.recipe.parameters() | {"settle_s": options.settle_s, "scheduler": scheduler}
        work = Work(watcher, partial(ingest, inbox, directory.location, **parameters), Verdicts(store), announcer)
        report, secret = partial(_health, work, notifier), access.secret_of(directory)
        health_address = stack.enter_context(health.serving(report, secret, options.health_port, options.host))
        stack.enter_context(notifier.delivering())
        running = stack.enter_context(servers.running(directory))
        if workers and scheduler:
            cluster.wait_for_workers(scheduler, count, workers)
            running.children.append(workers)

        for name, address in (running.addresses | {"Review": review_address, "Health": health_address}).items():
            say(f"{name}: {address}")
        if inbox:
            say(f"Watching {inbox}, and looking on the schedule '{options.cron}'.")
        say("Ctrl-C stops.")
        _keep_working(work, running.children, announcer, should_stop)
