"""Stores the checked curriculum, cut down to `limit` groups and as many scripted situations."""

from pathlib import Path

from oczy.core.errors import OczyError
from oczy.core.seeding import shuffled
from oczy.core.settings import Settings
from oczy.experiment.lessons import Curriculum
from oczy.stages.io import Inputs, Output
from oczy.store.files import read_document, write_document

FORMAT = 1
_FILE = "curriculum.json"


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    write_document(
        out.folder / _FILE, FORMAT, limited(inputs.lessons, settings.limit).model_dump(mode="json")
    )


def limited(curriculum: Curriculum, groups: int | None) -> Curriculum:
    """The kept groups are spread over the lesson sets, and a higher limit keeps the same ones."""
    kept = set(shuffled(curriculum.groups, "limit")[:groups])
    lesson_sets = tuple(
        lesson_set.model_copy(
            update={"episodes": tuple(e for e in lesson_set.episodes if e.group_id in kept)}
        )
        for lesson_set in curriculum.lesson_sets
    )
    situations = shuffled(curriculum.situations, "limit", lambda each: each.request)
    cut = curriculum.model_copy(update={"lesson_sets": lesson_sets, "situations": tuple(situations[:groups])})
    if not cut.has_turns:
        raise OczyError(f"--limit: {groups} groups leave no episode to teach and no probe to ask")
    return cut


def read_curriculum(folder: Path) -> Curriculum:
    return Curriculum.model_validate(read_document(folder / _FILE, FORMAT))
