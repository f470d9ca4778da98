"""Tell of verdicts and failures in three ways: a line on the terminal, a Prefect event and a notification."""

from collections.abc import Callable

from prefect.events import emit_event

from smearflow.errors import SmearflowError
from smearflow.runtime.privacy import is_own_server
from smearflow.service.notifications import Notifier
from smearflow.service.verdicts import Change

FLAGGED_EVENT = "smearflow.sample.flagged"
UNFLAGGED_EVENT = "smearflow.sample.unflagged"
FAILED_EVENT = "smearflow.run.failed"
_NOTICE = "For research, not for diagnosis."


def _counts(change: Change) -> str:
    sample = change.sample
    text = f"{sample['n_counted']} white cells"
    if sample["n_counted"]:
        text += f", {sample['blast_pct']:.1f}% blasts"
    if sample["n_to_review"]:
        text += f", {sample['n_to_review']} to review"
    if not change.now.complete:
        text += "; more files are arriving"
    return text


def _verdict(change: Change) -> str:
    return f"{change.now.screen} (urgent)" if change.now.urgent else change.now.screen


class Announcer:
    """Says what happens under `serve`.

    Parameters
    ----------
    say : callable
        Takes a line for the terminal.
    notifier : Notifier
    review_url : str
        The review page's address without its secret, for the links in notifications.
    """

    def __init__(self, say: Callable[[str], None], notifier: Notifier, review_url: str) -> None:
        self.say, self._notifier, self._review_url = say, notifier, review_url.rstrip("/")

    def changed(self, change: Change) -> None:
        """Print a sample's line. A flag that is raised or withdrawn is also an event and a notification."""
        sample = change.sample
        line = f"{sample['sample']}: {_verdict(change)}; {_counts(change)}."
        self.say(f"{line} {sample['reasons']}" if change.now.complete else line)
        if change.raises_flag:
            self._emit(FLAGGED_EVENT, change)
            title = "smearflow: a sample is flagged" + (", and is urgent" if change.now.urgent else "")
            self._notify(title, "warning", change)
        elif change.withdraws_flag:
            self._emit(UNFLAGGED_EVENT, change)
            self._notify("smearflow: a sample's flag is withdrawn", "info", change)

    def _emit(self, event: str, change: Change) -> None:
        sample = change.sample
        resource = {"prefect.resource.id": f"smearflow.sample.{sample['sample_id']}"}
        payload = {"sample_id": sample["sample_id"], "screen": change.now.screen, "urgent": change.now.urgent}
        payload |= {name: int(sample[name]) for name in ("n_counted", "n_to_review")}
        if is_own_server():
            resource["prefect.resource.name"] = sample["sample"]
            payload["reasons"] = sample["reasons"]
        emit_event(event, resource, payload=payload)

    def _notify(self, title: str, kind: str, change: Change) -> None:
        sample = change.sample
        lines = [
            f"Sample {sample['sample_id']} is {_verdict(change)}: {_counts(change)}.",
            f"{self._review_url}/sample/{sample['sample_id']}",
            _NOTICE,
        ]
        self._notifier.send(title, "\n".join(lines), kind, private=f"{sample['sample']}: {sample['reasons']}")

    def failed(self, error: Exception, *, notify: bool = True) -> None:
        """Tell that the service cannot do its work. `notify` is False while an earlier failure lasts."""
        kind = type(error).__name__
        cause = str(error) if isinstance(error, SmearflowError) else f"{kind}: {error}"
        self.say(f"Failed: {cause}")
        if notify:
            body = f"New samples are not being analysed ({kind}). The output of `smearflow serve` has the cause."
            self._notifier.send("smearflow: a run failed", body, "failure", private=cause)
        payload = {"error": kind, "cause": cause} if is_own_server() else {"error": kind}
        emit_event(FAILED_EVENT, {"prefect.resource.id": "smearflow.serve"}, payload=payload)
