"""A model's labels. They lie apart from the turns, so that one by a person always stands above them."""

from oczy.core.turns import Outcome
from oczy.datasets.dataset import Dataset, LogTurn
from oczy.datasets.schema import JUDGEMENTS


class Judgements:
    def __init__(self, dataset: Dataset, model: str) -> None:
        self._db, self._model = dataset.db, model
        self._db.execute(JUDGEMENTS)

    def turn_ids(self) -> set[str]:
        found = "SELECT conversation_id || ':' || position FROM judgements WHERE model = ?"
        return {turn_id for (turn_id,) in self._db.execute(found, [self._model])}

    def add(self, turn: LogTurn, outcome: Outcome) -> None:
        """It replaces another model's, and is dropped if the turn was erased or moved meanwhile."""
        self._db.execute(
            "REPLACE INTO judgements SELECT conversation_id, position, ?, ? FROM turns "
            "WHERE conversation_id = ? AND position = ? AND request = ? AND answer = ?",
            [self._model, outcome, turn.conversation_id, turn.slot, turn.request, turn.answer],
        )

    def beside_people(self) -> list[tuple[Outcome, Outcome]]:
        return self._db.execute(
            "SELECT turns.outcome, verdict FROM turns JOIN judgements USING (conversation_id, position) "
            "WHERE turns.outcome IS NOT NULL AND model = ?",
            [self._model],
        ).fetchall()
