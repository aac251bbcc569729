"""How many calls a run may make to the upstream server, without making one."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, get_args

from oczy.core.display import counted
from oczy.core.settings import Settings
from oczy.experiment.arms import chosen_modulators, script_of
from oczy.experiment.conversation import Condition
from oczy.model.cache import CallCache
from oczy.model.upstream.writer import UpstreamBackend
from oczy.pipeline.sources import Sources
from oczy.stages.curriculum.curriculum import limited

_ASSISTANTS = 3  # that the chat and facts benchmarks compare; the code benchmark adds a ceiling


class UpstreamCalls(NamedTuple):
    """A prompt holds the notes that earlier answers led to, so only the turns can be counted beforehand."""

    upstream_calls: int  # at most, retries aside
    by_stage: dict[str, int]
    uncounted: list[str]  # stages that make more
    cached_calls: int  # of this server and model, from any run

    def lines(self) -> Iterator[str]:
        stages = ", ".join(f"{stage} {calls:,}" for stage, calls in self.by_stage.items())
        yield f"At most {counted(self.upstream_calls, 'upstream call')}{f' ({stages})' * bool(stages)}."
        if self.uncounted:
            yield f"Those of {', '.join(self.uncounted)} come on top, and are not known before they run."
        if self.upstream_calls:
            yield (
                "That is one for each turn. Turns with the same prompt, as most of the arms' are, share a "
                f"call, and the cache holds {counted(self.cached_calls, 'answer')} of this model already."
            )


def upstream_calls(
    stale: Collection[str], sources: Sources, settings: Settings, cache: Path
) -> UpstreamCalls:
    """`stale` are the stages to build that use the model."""
    counts = {stage: _turns(stage, sources, settings) for stage in stale if stage != "strip"}
    known = {stage: count for stage, count in counts.items() if count is not None}
    with closing(CallCache(cache if cache.exists() else None)) as calls:
        cached = calls.count(UpstreamBackend(settings).key_prefix)
    return UpstreamCalls(sum(known.values()), known, [each for each in counts if each not in known], cached)


def _turns(stage: str, sources: Sources, settings: Settings) -> int | None:
    def scripted(untaught_share: float) -> int:
        curriculum = limited(sources.lessons, settings.limit)
        return sum(len(script_of(curriculum, settings, seed, untaught_share)) for seed in settings.seeds)

    match stage:
        case "rollout":
            return scripted(settings.rollout.untaught_share)
        case "replay":
            modulators = len(chosen_modulators(settings)) + len(sources.modulators)
            return scripted(0.0) * modulators * len(get_args(Condition))
        case "chat":
            return _ASSISTANTS * len(sources.chats[: settings.limit])
        case "facts":
            return _ASSISTANTS * len(sources.facts[: settings.limit]) * len(settings.seeds)
        case "code":
            sizes = sorted((len(each.tasks) for each in sources.library.conventions), reverse=True)
            tasks = sum(sizes[: settings.limit]) + len(sources.library.controls[: settings.limit])
            return (_ASSISTANTS + 1) * tasks
    return None
