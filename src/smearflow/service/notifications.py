"""Send messages by webhook, mail or chat, through Apprise, and keep each until it has been delivered."""

import hashlib
import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import apprise

from smearflow.errors import InputError, StoreError
from smearflow.storage.directory import StoreDirectory

OUTBOX = "outbox.json"
_RETRY_S = 30.0


@dataclass(frozen=True, eq=False)
class _Letter:
    target: str  # a hash of the URL, which may hold a password
    title: str
    body: str
    kind: str
    private: str = ""  # never saved, so that `remove` need not look here


def targets(urls: Sequence[str]) -> dict[str, apprise.Apprise]:
    """Check the addresses of `--notify`, and give a sender for each, by a hash of it.

    Parameters
    ----------
    urls : sequence of str
        Apprise URLs. An http(s) address that is no known service's gets a POST of JSON.
    """
    senders = {}
    for number, url in enumerate(urls, 1):
        sender = apprise.Apprise()
        if not sender.add(url) and not sender.add(re.sub(r"^http(s?)://", r"json\1://", url)):
            raise InputError(
                f"The address of --notify (number {number}) is not one that Apprise knows. It takes, for example, "
                "https://host/webhook or mailtos://user:password@host?to=name@host."
            )
        senders[hashlib.sha256(url.encode()).hexdigest()[:12]] = sender
    return senders


class Notifier:
    """Delivers in the background, in order, and to each address once. What is undelivered outlasts a restart.

    Parameters
    ----------
    directory : StoreDirectory
        It keeps the undelivered messages.
    senders : dict
        From `targets`.
    with_names : bool
        Whether messages get their private part.
    say : callable
        Takes a line for the terminal.
    """

    def __init__(
        self,
        directory: StoreDirectory,
        senders: dict[str, apprise.Apprise],
        say: Callable[[str], None],
        *,
        with_names: bool = False,
    ) -> None:
        self._directory, self._senders, self._say, self._with_names = directory, senders, say, with_names
        self._lock, self._wake, self._stopped = threading.Lock(), threading.Event(), False
        self._unreachable: set[str] = set()
        self._outbox: list[_Letter] = []
        with suppress(FileNotFoundError):
            saved = json.loads((directory.root / OUTBOX).read_bytes())
            self._outbox = [_Letter(*fields) for fields in saved if fields[0] in senders]

    @property
    def undelivered(self) -> int:
        """How many messages wait for an address that has refused them."""
        return sum(letter.target in self._unreachable for letter in self._outbox)

    def send(self, title: str, body: str, kind: str, private: str = "") -> None:
        """Queue a message. `kind` is one of Apprise's, such as "warning". Only `private` may name a patient."""
        if not self._senders:
            return
        private = private if self._with_names else ""
        with self._lock:
            self._outbox += [_Letter(target, title, body, kind, private) for target in self._senders]
            self._save()
        self._wake.set()

    def _save(self) -> None:
        letters = [(letter.target, letter.title, letter.body, letter.kind) for letter in self._outbox]
        with suppress(StoreError):  # that the store cannot be written may be the very news
            self._directory.put(OUTBOX, json.dumps(letters).encode())

    def deliver(self) -> None:
        """Try each address once, oldest message first."""
        failed = set()
        for letter in list(self._outbox):
            if letter.target in failed:
                continue
            body = f"{letter.private}\n{letter.body}".strip()
            sender = self._senders[letter.target]
            if sender.notify(body, letter.title, letter.kind, body_format=apprise.NotifyFormat.TEXT):
                with self._lock:
                    self._outbox.remove(letter)
                    self._save()
            else:
                failed.add(letter.target)
        for target in failed - self._unreachable:
            number = list(self._senders).index(target) + 1
            self._say(f"Could not deliver to the address of --notify (number {number}). It will be tried again.")
        self._unreachable = failed

    def _keep_delivering(self) -> None:
        while True:
            is_last = self._stopped
            self._wake.clear()
            self.deliver()
            if is_last:
                return
            if not self._stopped:
                self._wake.wait(_RETRY_S)

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """Deliver for the length of the block, and once more at its end."""
        thread = threading.Thread(target=self._keep_delivering, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped = True
            self._wake.set()
            thread.join(timeout=10)
