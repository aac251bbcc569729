"""The rows of `predictions`, which the critic's stage writes alike on a curriculum and on logs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oczy.core.markers import has_marker
from oczy.critic.critic import Fold
from oczy.critic.folds import Floats
from oczy.store.schemas import PREDICTIONS


def critic_rows(
    fold: Fold,
    name: str,
    turn_ids: Sequence[str],
    columns: Mapping[str, Floats],
    returns: Mapping[str, float],
) -> Iterator[dict[str, Any]]:
    fixed = PREDICTIONS.blank | {"critic": name, "fold": fold.index, "unfit_reason": fold.critic.unfit_reason}
    for index, turn_id in enumerate(turn_ids):
        own = {"turn_id": turn_id, "discounted_return": returns.get(turn_id) if name == "hidden" else None}
        yield fixed | own | {column: float(values[index]) for column, values in columns.items()}


def lexical_row(turn_id: str, reply: str, markers: Sequence[str]) -> dict[str, Any]:
    marked = has_marker(reply, markers)
    return PREDICTIONS.blank | {"turn_id": turn_id, "critic": "lexical", "p_corrected": float(marked)}
