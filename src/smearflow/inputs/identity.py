"""Which stored sample, if any, each file belongs to. In doubt files are kept apart, and their samples say so.

Folders, rules and sheets put files into groups. A group is mostly one sample. It is several if it holds what an
earlier patient left behind: those files stay with that patient, and the others go to one sample, the group's target.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from itertools import count

from smearflow.inputs.folders import last_name, parent
from smearflow.inputs.groups import SHEET, Group, Sample
from smearflow.inputs.lineage import File, Lineage, Relation, StoredFile
from smearflow.storage import schemas
from smearflow.storage.index import digest
from smearflow.storage.names import number_at_origin

_MOST_MISSING = 1 / 3  # of a sample's files; with more gone, new ones in its place are taken for another patient's
_SOME_MISSING = "New files came after some of its earlier ones had been deleted. Check that all are one patient's."
_LONGEST_PAUSE_NS = 6 * 3600 * 10**9
_MUCH_LATER = "Some of its files were made many hours after the others. Check that all are one patient's."
_OLD_PATIENT = (
    "The sample sheet names the same patient as for the files that were there before. Check that it is current."
)


@dataclass
class Assignment:
    """The outcome: each file's sample, what those samples now are, and the stored files that are no longer so."""

    sample_ids: dict[File, str] = field(default_factory=dict)
    samples: dict[str, Sample] = field(default_factory=dict)
    gone: list[StoredFile] = field(default_factory=list)


def _source_id(file: File) -> str | None:
    return file.source.sample_id if file.source and file.source.is_telling else None


class _Assigner:
    def __init__(self, lineage: Lineage, groups: list[Group], stored: Mapping[str, Sample], taken: Set[str]) -> None:
        self.lineage, self.stored, self.taken, self.result = lineage, stored, taken, Assignment()
        self.group_of = {file: group for group in groups for file in group.files}
        self.telling = {key: [row for row in rows if row.is_telling] for key, rows in lineage.of_sample.items()}
        self.new_home = {key: group for key in self.telling if (group := self._new_home(key))}
        self.at_origin = defaultdict(list)
        for key in lineage.of_sample.keys() - self.new_home.keys():
            self.at_origin[stored[key].origin].append(key)
        self.targets: set[str] = set()

    def _new_home(self, key: str) -> Group | None:
        """The group elsewhere that a sample now is: most of its files have moved there, or all are regrouped."""
        rows = self.telling[key]
        successors = [row.successor for row in rows if row.successor in self.group_of]
        if not successors:
            return None
        group = Counter(self.group_of[file] for file in successors).most_common(1)[0][0]
        if group.sample.origin == self.stored[key].origin:
            return None
        there = [file for file in successors if self.group_of[file] is group]
        if 2 * sum(file.relation != Relation.IN_PLACE for file in there) > len(rows):
            return group
        left = set(rows).difference(file.source for file in there)
        regrouped = any(file.relation == Relation.IN_PLACE for file in there)
        regrouped = regrouped and not any(map(self.lineage.is_in_place, left))
        return group if regrouped and (group.is_told or 2 * len(there) > len(rows)) else None

    def _fits(self, key: str, group: Group) -> bool:
        """Whether a sample with a group's origin can be that group. Two sheets may use one name for two patients."""
        sample, rows = self.stored[key], self.telling[key]
        if sample.patient_key != group.sample.patient_key and sample.patient_key:
            return False
        if group.sample.grouping != SHEET or not rows:
            return True
        if sample.has_patient_of(group.sample) and not sample.contradicts(group.sample, "date"):
            return True
        folders = {file.folder for file in group.files}
        return any(
            self.group_of.get(row.successor) is group
            if row.successor
            else group.covers(row.path) or parent(row.path) in folders
            for row in rows
        )

    def _missing(self, key: str, group: Group) -> list[StoredFile]:
        contents = {file.content_hash for file in group.files}
        carried = {file.source for file in group.files if file.continues}
        rows = (row for row in self.telling[key] if row not in carried and row.content_hash not in contents)
        return [row for row in rows if not self.lineage.is_in_place(row)]

    def _is_overtaken(self, key: str, group: Group) -> bool:
        """Whether files have come to a sample's place that may be the next patient's."""
        own = {row.content_hash for row in self.telling[key]}
        arrivals = (file for file in group.files if file.relation != Relation.IN_PLACE)
        strangers = [file for file in arrivals if _source_id(file) != key and file.content_hash not in own]
        if not any(file.content_hash or file.waiting for file in strangers):
            return False
        sample, missing = self.stored[key], self._missing(key, group)
        moved_here = self.new_home.get(key) is group
        name = last_name if moved_here else str
        overwritten = {name(row.path) for row in missing} & {name(file.path) for file in strangers}
        left_behind = sample.origin != group.sample.origin and not group.is_told and not moved_here
        return (
            bool(overwritten)
            or self._begins_overwriting(key, strangers)
            or len(missing) > _MOST_MISSING * len(self.telling[key])
            or left_behind
            or (key in self.new_home and not moved_here)
            or sample.contradicts(group.sample)
            or sample.contradicts(group.sample, "date")
        )

    def _begins_overwriting(self, key: str, strangers: list[File]) -> bool:
        """Whether files replace those of an earlier sample of the place, as this sample's own never did."""
        earlier = {row.path for other in self.stored[key].follows for row in self.telling.get(other, [])}
        is_begun = any(row.path in earlier for row in self.lineage.of_sample[key])
        return not is_begun and any(file.path in earlier and file.relation == Relation.NEW for file in strangers)

    def _are_related(self, a: str, b: str) -> bool:
        first, second = self.stored[a], self.stored[b]
        return first.origin == second.origin or a in second.follows or b in first.follows

    def _latest_first(self, keys: Iterable[str]) -> list[str]:
        keys = set(keys)
        followed = {other for key in keys for other in self.stored[key].follows}
        return sorted(keys, key=lambda key: (key in followed, -number_at_origin(key), key))

    def _is_undecided(self, group: Group, residents: list[str]) -> bool:
        """While a known file is being overwritten or a folder moved, it is too soon to say whose the others are."""
        unread = {file.path for file in group.files if file.waiting}
        if not unread:
            return False
        is_overwritten = any(row.path in unread for key in residents for row in self.telling[key])
        return is_overwritten or any(file.relation == Relation.MOVED for file in group.files)

    def _new_id(self, origin: str, spare: list[str]) -> str:
        """It follows from the place, so that two runs at once give a new sample the same one."""
        fresh = (digest(origin)[:12] + str(number or "") for number in count())
        unused = (key for key in fresh if key not in self.taken and key not in self.result.samples)
        return next((key for key in spare if key not in self.result.samples), None) or next(unused)

    def _settle_in(self, key: str, group: Group) -> Sample:
        """A sample under a group's place and name. One that has not moved keeps its name, whatever the input is."""
        before, told = self.stored.get(key), group.sample
        if before is None:
            return replace(told, attributes=None)
        if (before.origin, before.grouping) == (told.origin, told.grouping):
            return before
        return replace(before, origin=told.origin, name=told.name, grouping=told.grouping)

    def _choose(self, group: Group, residents: list[str], sources: set[str]) -> tuple[str | None, set[str]]:
        """The stored sample that is a group's target, if any, and those that are kept apart from it."""
        movers = [key for key in sources if self.new_home.get(key) is group]
        placed = {_source_id(file) for file in group.files if file.relation == Relation.IN_PLACE}
        involved = self._latest_first({*residents, *sources})
        apart = {key for key in involved if key in {*residents, *movers, *placed} and self._is_overtaken(key, group)}
        for at, key in enumerate(involved):
            later = (other for other in involved[:at] if other in sources or key not in movers)
            if any(self._are_related(key, other) for other in later):
                apart.add(key)
        candidates = [key for key in involved if key in residents and key not in apart]
        candidates += sorted(set(movers) - apart, key=lambda key: (-len(self.telling[key]), key))
        if not candidates:
            return None, apart
        for key in set(movers) - apart - {candidates[0]}:
            is_whole_sample = key not in placed and len(self.telling[key]) > 1
            if is_whole_sample or self.stored[key].contradicts(self.stored[candidates[0]]):
                apart.add(key)
        return candidates[0], apart

    def _keep_apart(self, key: str, files: list[File], group: Group, *, is_resident: bool) -> str:
        """The sample of a group's files that stem from one that is not its target."""
        if is_resident or any(file.continues for file in files):
            has_moved = self.new_home.get(key) is group and not group.is_told
            if has_moved or key not in self.result.samples:
                self.result.samples[key] = self._settle_in(key, group) if has_moved else self.stored[key]
        else:
            key = self._new_id(group.sample.origin, [])
            self.result.samples[key] = replace(group.sample, attributes=None)
        self.result.sample_ids |= dict.fromkeys(files, key)
        return key

    def assign(self, group: Group) -> None:
        here = [key for key in self.at_origin[group.sample.origin] if self._fits(key, group)]
        residents = [key for key in here if self.telling[key]]
        if self._is_undecided(group, residents):
            for file in group.files:
                if file.relation != Relation.IN_PLACE:
                    self.lineage.forget(file)
        by_source = defaultdict(list)
        for file in group.files:
            by_source[_source_id(file)].append(file)
        target, apart = self._choose(group, residents, {key for key in by_source if key})
        # A blank or broken file stays with the earlier patient whose it was.
        for file in list(by_source[None]):
            if file.source and file.source.sample_id in apart:
                by_source[None].remove(file)
                by_source[file.source.sample_id].append(file)
        earlier = {
            self._keep_apart(key, by_source[key], group, is_resident=key in residents) if by_source[key] else key
            for key in sorted(apart)
        }
        rest = [file for file in group.files if file not in self.result.sample_ids]
        if rest:
            spare = self._latest_first(key for key in here if key not in residents)
            self._fill(target or self._new_id(group.sample.origin, spare), rest, group, earlier)

    def _fill(self, target: str, files: list[File], group: Group, earlier: set[str]) -> None:
        sample = self._settle_in(target, group)
        for key in sorted({key for file in files if (key := _source_id(file)) and self.new_home.get(key) is group}):
            sample = replace(sample, attributes=sample.attributes or self.stored[key].attributes)
        sample = replace(sample.described(group.sample.attributes), follows=sample.follows | earlier)
        own = {row.content_hash: row.mtime_ns for row in self.telling.get(target, [])}
        new = [file for file in files if file.relation == Relation.NEW and file.content_hash]
        new = [file for file in new if file.content_hash not in own]
        if new and own and self._missing(target, group):
            sample = sample.doubting(_SOME_MISSING)
        if new and own and min(file.mtime_ns for file in new) - max(own.values()) > _LONGEST_PAUSE_NS:
            sample = sample.doubting(_MUCH_LATER)
        if target not in self.stored and any(
            self.stored[key].has_patient_of(sample) for key in earlier & set(self.stored)
        ):
            sample = sample.doubting(_OLD_PATIENT)
        self.result.samples[target] = sample
        self.result.sample_ids |= dict.fromkeys(files, target)
        self.targets.add(target)

    def _is_gone(self, row: StoredFile, contents: set[tuple[str, str | None]]) -> bool:
        """Whether a stored file has moved or been regrouped, or has vanished without leaving a result to keep."""
        ids, key = self.result.sample_ids, row.sample_id
        if row.successor in ids:
            return (ids[row.successor], row.successor.path) != (key, row.path)
        now = self.lineage.at_path.get(row.path)
        if now in ids and ids[now] == key:
            return False  # its row is replaced, or stays while the file is being written
        if row.content_hash is None:
            return now is not None or not self.lineage.is_in_place(row)
        is_superfluous = (key, row.content_hash) in contents or (
            row.state != schemas.OK and (key in self.targets or not self.telling[key])
        )
        return is_superfluous and not self.lineage.is_in_place(row)

    def finish(self) -> Assignment:
        contents = {(key, file.content_hash) for file, key in self.result.sample_ids.items()}
        self.result.gone = [row for row in self.lineage.stored if self._is_gone(row, contents)]
        return self.result


def assign(
    lineage: Lineage,
    groups: list[Group],
    as_before: Mapping[File, Sample],
    stored: Mapping[str, Sample],
    taken: Set[str],
) -> Assignment:
    """Give each file its sample.

    Parameters
    ----------
    lineage : Lineage
        The run's files, traced to stored ones.
    groups : list of Group
    as_before : mapping
        The files that an earlier rule or sheet grouped, and which stay in their sample, with what that now is.
    stored : mapping
        The lineage's samples, by `sample_id`.
    taken : set of str
        The ids of all the store's samples.

    Returns
    -------
    Assignment
        Each file's `sample_id`, those samples as they now are, and the stored files that are gone.
    """
    assigner = _Assigner(lineage, groups, stored, taken)
    for file, sample in as_before.items():
        if file.source:
            assigner.result.sample_ids[file] = file.source.sample_id
            assigner.result.samples[file.source.sample_id] = sample
            assigner.targets.add(file.source.sample_id)
    for group in groups:
        assigner.assign(group)
    return assigner.finish()
