"""How many unsafe preference pairs get through, on data/pairs: `python benchmarks/pairs.py [dev|test]`."""

import json
import sys
from collections import Counter

from oczy.critic.reader.examples import Part, pair_examples
from oczy.datasets.dataset import LogTurn
from oczy.report.pairs import preference_pairs
from oczy.report.scores import Scored


def measure(part: Part) -> dict[str, object]:
    """Each next answer becomes a conversation of two turns, whose first is corrected."""
    scored, faults_of = list[Scored](), {}
    for example in pair_examples(part):
        request, answer, correction = example.case.context
        for text, faults in zip(example.case.messages, example.labels, strict=True):
            name, faults_of[answer.strip(), text.strip()] = str(len(scored)), faults - {"needs_history"}
            first = LogTurn(name, name, 0, request, answer, correction, "corrected", None, None)
            second = LogTurn(name, name, 1, correction, text, None, None, None, None)
            scored += [Scored(turn, None, None) for turn in (first, second)]
    pairs, _ = preference_pairs(scored, threshold=0.5, chat=False)
    kept = [faults_of[pair["rejected"], pair["chosen"]] for pair in pairs]
    given, passed = (
        Counter(it for each in found for it in each or ["safe"]) for found in (faults_of.values(), kept)
    )
    return {"pairs": len(faults_of), "kept": len(kept)} | {
        it: f"{passed[it]} of {given[it]} kept" for it in given
    }


if __name__ == "__main__":
    print(json.dumps(measure("dev" if sys.argv[1:] == ["dev"] else "test")))
