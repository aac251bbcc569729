"""How often the served assistant would learn from labelled chats: `python benchmarks/false_notes.py FILE...`.

It reads the `test` half of each file, at most 150 replies of each outcome. The baseline is the reader alone.
"""

import sys
from pathlib import Path

from labelled_replies import half_of, thinned

from oczy.agent.kinds import Read, note_kind, teaches
from oczy.core.memo import Memo
from oczy.critic.reader.bundled import bundled_reader
from oczy.critic.reader.replies import Reader


def main(paths: list[Path]) -> None:
    judges: dict[str, Read] = {"served": bundled_reader(), "reader alone": Memo(Reader().read, 1 << 13)}
    for path in paths:
        replies = thinned(half_of(path, "test"), 150)
        for name, read in judges.items():
            read([each.exchange for each in replies])
            for outcome, corrected in (("corrected", True), ("accepted", False)):
                own = [each.exchange for each in replies if each.corrected == corrected]
                kinds = [note_kind(each, read) for each in own if teaches(each, read)]
                standing = kinds.count("instruction")
                print(f"{path.stem}, {name}: {len(kinds)} of {len(own)} {outcome}, {standing} standing")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
