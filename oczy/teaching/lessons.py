"""Writes a dataset's corrections as a lesson set, and lists the rest on a sheet to fill in."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from oczy.agent.kinds import Read
from oczy.agent.values import FindSpans
from oczy.core.settings import Settings
from oczy.experiment.lessons import Episode, LessonSet
from oczy.ingest.records import BadRecord, Rejection
from oczy.teaching.drafts import Draft, draft_lessons
from oczy.teaching.folder import Folder
from oczy.teaching.messages import judge, logged_messages
from oczy.teaching.sheet import filled_episode, is_filled, sheet_bytes, sheet_rows


class Written(NamedTuple):
    corrections: int  # each is in one of the next four
    extracted: int
    filled_in: int
    in_other_sets: int
    ungraded: dict[str, int]  # by reason
    lesson_set: Path | None
    sheets: list[Path]
    rejected: list[Rejection]


def write_lessons(
    home: Path, dataset: str, out: Path, settings: Settings, read: Read, find: FindSpans
) -> Written:
    logged, folder = logged_messages(home, dataset, settings.scan), Folder(out, dataset)
    taken, groups = folder.others("id"), folder.others("group")
    judged = judge([each for each in logged if each.is_reply], read, settings.scan.threshold)
    drafts = {draft.id: draft for draft in draft_lessons(dataset, judged, settings, read, find)}
    spellings = {group.strip().casefold(): group for group in sorted(groups)}
    for draft in drafts.values():  # a curriculum refuses groups that differ only in case
        draft.group = spellings.setdefault(draft.group.strip().casefold(), draft.group)
    filled, listed, rejected = _read_sheets(folder, drafts)

    own = [draft for draft in drafts.values() if draft.id not in taken]
    episodes = [episode for draft in own if (episode := filled.get(draft.id) or _extracted(draft))]
    ungraded = [draft for draft in own if draft.reason and draft.id not in filled]
    folder.put(folder.lessons, _set_bytes(dataset, episodes) if episodes else None)
    sheet, unlisted = folder.free_sheet(), [draft for draft in ungraded if draft.id not in listed]
    folder.put(sheet, sheet_bytes(unlisted) if unlisted else None)
    for other in folder.sheets():
        if other != sheet and not folder.is_users(other):
            folder.put(other, None)
    filled_in = sum(draft.id in filled for draft in own)
    return Written(
        len(drafts),
        len(episodes) - filled_in,
        filled_in,
        len(drafts) - len(own),
        dict(Counter(str(draft.reason) for draft in ungraded).most_common()),
        folder.lessons if episodes else None,
        folder.sheets(),
        rejected,
    )


def _extracted(draft: Draft) -> Episode | None:
    if draft.reason or not draft.value:
        return None
    return draft.episode(draft.exchange, draft.value.expected, rivals=draft.value.rivals)


def _read_sheets(
    folder: Folder, drafts: Mapping[str, Draft]
) -> tuple[dict[str, Episode], set[str], list[Rejection]]:
    """Of the sheets that the user has changed: the lessons filled in, the ids listed, and the bad rows."""
    filled: dict[str, Episode] = {}
    listed, rejected = set[str](), []
    for path in filter(folder.is_users, folder.sheets()):
        for place, row in sheet_rows(path):
            try:
                if isinstance(row, BadRecord):
                    raise row
                listed.add(row["id"])
                if is_filled(row):
                    episode = filled_episode(row, drafts)
                    if filled.setdefault(episode.id, episode) != episode:
                        raise BadRecord(
                            f"{episode.id} is filled in otherwise on an earlier row, which counts"
                        )
            except BadRecord as error:
                rejected.append(Rejection(str(path), place, str(error)))
    return filled, listed, rejected


def _set_bytes(dataset: str, episodes: list[Episode]) -> bytes:
    about = f"What users corrected in the dataset '{dataset}'. Written by `oczy lessons`."
    lesson_set = LessonSet(name=dataset, description=about, task="chat", episodes=tuple(episodes))
    return f"{lesson_set.model_dump_json(indent=1, exclude_defaults=True)}\n".encode()
