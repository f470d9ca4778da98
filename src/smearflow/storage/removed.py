"""What `remove` has taken out, so that no run brings it back. Only keyed digests are kept, which name nobody."""

import hmac
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from smearflow.storage.directory import StoreDirectory

_FOLDER = "removed"


@dataclass(frozen=True)
class Removed:
    """The marks of the removed files. Each mark is the digest of something by which a file can be known again."""

    directory: StoreDirectory
    marks: frozenset[str]
    key: bytes

    @classmethod
    def read(cls, directory: StoreDirectory, *, to_add: bool = False) -> Removed:
        """Read a store's marks. Without `to_add`, one that has none is not asked for its secret."""
        texts = [(directory.root / _FOLDER / name).read_text() for name in directory.names(_FOLDER) if name[0] != "."]
        marks = frozenset(" ".join(texts).split())
        return cls(directory, marks, directory.secret("removed").encode() if marks or to_add else b"")

    def mark(self, *facts: object) -> str:
        """The mark of some facts, such as a content hash, or a path with its size and time."""
        return hmac.new(self.key, "\0".join(map(str, facts)).encode(), "sha256").hexdigest()[:32]

    def add(self, name: str, marks: Iterable[str]) -> None:
        """Keep the marks of one removal."""
        self.directory.put(f"{_FOLDER}/{name}.txt", "\n".join(sorted(marks)).encode())

    def discard(self, marks: Collection[str]) -> None:
        """Let the files with some marks be analysed again."""
        for name in self.directory.names(_FOLDER) if marks else ():
            kept = set((self.directory.root / _FOLDER / name).read_text().split())
            if not kept.isdisjoint(marks):
                self.add(name.removesuffix(".txt"), kept.difference(marks))
