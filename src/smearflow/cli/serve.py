"""The command that keeps a store up to date."""

from typing import Annotated

from typer import Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError
from smearflow.signatures import spread

Inbox = Annotated[str | None, Option(metavar="INBOX", help="Analyse what arrives in this folder or s3:// URL.")]
Cron = Annotated[
    str | None,
    Option(metavar="EXPR", help="When to look for files that sent no event, in local time. Default: every minute."),
]
Settle = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        min=1,
        max=86_400,
        help="How long a sample must get no new file before it counts as complete. Default: 6, or more if its files "
        "came slowly.",
    ),
]
Notify = Annotated[
    list[str] | None,
    Option(
        metavar="URL",
        envvar="SMEARFLOW_NOTIFY",
        help="Send word of flags and failures to this webhook or Apprise address. May be repeated.",
    ),
]
NotifyNames = Annotated[bool, Option("--notify-names", help="Let notifications name samples and files.")]
Port = Annotated[int, Option(metavar="N", help="The review page's port. Default: any that is free.")]
HealthPort = Annotated[int, Option(metavar="N", help="The health address's port. Default: any that is free.")]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Where the review page and the health address listen; for containers.")
]

commands = Typer()


@commands.command()
@spread
def serve(
    *,
    store: o.Store,
    watch: Inbox = None,
    cron: Cron = None,
    settle: Settle = None,
    notify: Notify = None,
    notify_names: NotifyNames = False,
    port: Port = 0,
    health_port: HealthPort = 0,
    host: Host = "127.0.0.1",
    options: o.RecipeOptions,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Analyse images as they arrive in an inbox, and serve review, Prefect and MLflow."""
    from smearflow.runtime.stopping import stoppable

    if (cron or settle) and not watch:
        raise InputError("--cron and --settle say how to watch an inbox. Name that with --watch.")
    with stoppable() as was_asked_to_stop:
        from smearflow.cli.terminal import plain
        from smearflow.inputs.settling import SETTLE_S
        from smearflow.service import running

        chosen = running.Options(
            store=store,
            recipe=options.recipe(),
            inbox=watch,
            cron=cron or running.EVERY_MINUTE,
            settle_s=settle or SETTLE_S,
            notify=notify or (),
            notify_names=notify_names,
            host=host,
            port=port,
            health_port=health_port,
            workers=workers,
            scheduler=scheduler,
        )
        running.run(chosen, lambda line: print(plain(line), flush=True), was_asked_to_stop)
