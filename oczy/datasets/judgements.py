"""Stores a model's labels. They lie apart from the turns, so that a person's always stands above them."""

from oczy.core.turns import Outcome
from oczy.datasets.dataset import Dataset, LogTurn
from oczy.datasets.schema import JUDGEMENTS


def add_judgement(dataset: Dataset, turn: LogTurn, model: str, outcome: Outcome) -> None:
    """It replaces another model's, and is dropped if the turn was erased or moved meanwhile."""
    with dataset.transaction():
        dataset.db.execute(JUDGEMENTS)
        dataset.db.execute(
            "REPLACE INTO judgements SELECT conversation_id, position, text_key, ?, ?, ? FROM turns "
            "WHERE conversation_id = ? AND position = ? AND request = ? AND answer = ?",
            [turn.reply, model, outcome, turn.conversation_id, turn.slot, turn.request, turn.answer],
        )
