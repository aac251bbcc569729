import csv
import json

import polars as pl
import pytest

from oczy.datasets.dataset import LogTurn
from oczy.report.scores import Scored, write_scores


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".csv"])
def test_a_file_of_scores_keeps_the_users_columns_whatever_their_names_and_types(tmp_path, suffix):
    extras = [
        {"turn_id": 7, "p_corrected": "old", "mixed": 1, "meta": {}, "tools": [{"arguments": {}}]},
        {"mixed": "one", "stars": 4},
    ]
    scored = [
        Scored(LogTurn(f"c:{at}", "c", at, "=1+1", "", None, None, None, json.dumps(extra)), 0.25, None)
        for at, extra in enumerate(extras)
    ]
    write_scores(path := tmp_path / f"scores{suffix}", scored)
    rows = {
        ".parquet": lambda: pl.read_parquet(path).to_dicts(),
        ".jsonl": lambda: [json.loads(line) for line in path.read_text().splitlines()],
        ".csv": lambda: list(csv.DictReader(path.read_text().splitlines())),
    }[suffix]()
    wanted = ("oczy_turn_id", "turn_id", "p_corrected", "imported_p_corrected", "mixed", "meta")
    assert [str(rows[0][name]) for name in wanted] == ["c:0", "7", "0.25", "old", "1", "{}"]
    assert (rows[1]["mixed"], str(rows[1]["stars"]), rows[1]["p_correction"] or None) == ("one", "4", None)
    assert "arguments" in str(rows[0]["tools"])
    assert rows[0]["request"] == ("'=1+1" if suffix == ".csv" else "=1+1")
