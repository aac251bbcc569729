"""The shortcuts that bound the bootstrap on large logs, against a plain bootstrap over conversations."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve
from support import measured

from oczy.core.settings import Settings
from oczy.store.parquet import write_table
from oczy.store.schemas import SCORES, TRACES


def recall_at_5(corrected, scores, sample_weight=None):
    false_alarms, recalls, _ = roc_curve(
        corrected, scores, sample_weight=sample_weight, drop_intermediate=False
    )
    return recalls[false_alarms <= 0.05].max()


@pytest.mark.slow
@pytest.mark.parametrize("apart", [1.0, 2.5])
def test_values_are_exact_and_intervals_are_those_of_a_plain_bootstrap(tmp_path, apart):
    noise = np.random.default_rng(0)
    groups = np.repeat(np.arange(2000), 6)
    corrected = noise.random(len(groups)) < 0.4
    scores = corrected * (apart + noise.normal(size=2000)[groups] / 2) + noise.normal(size=len(groups))
    rows = [
        {
            "turn_id": str(row),
            "group_id": f"c{group}",
            "kind": "log",
            "label_source": "import",
            "has_marker": False,
        }
        | {"outcome": "corrected" if y else "accepted", "p_corrected": 0.5, "p_correction": float(score)}
        for row, (group, y, score) in enumerate(zip(groups, corrected, scores, strict=True))
    ]
    for table in (TRACES, SCORES):
        write_table(tmp_path / table.file, table, [dict.fromkeys(table.columns) | row for row in rows])
    with measured(
        {"rollout": tmp_path, "score": tmp_path}, Settings(metrics={"resamples": 400})
    ) as connection:
        assert connection.execute("select max(block) > 1000 from ranked_blocks").fetchall() == [(True,)]
        sql = "select metric, [value, ci_low, ci_high] from metrics "
        sql += "where subject = 'reader' and condition = 'all'"
        found = dict(connection.execute(sql).fetchall())
    weights = noise.poisson(size=(400, 2000))[:, groups]
    for name, statistic in (("score_auc", roc_auc_score), ("score_recall_at_5", recall_at_5)):
        low, high = np.quantile(
            [statistic(corrected, scores, sample_weight=w) for w in weights], [0.025, 0.975]
        )
        assert found[name][0] == pytest.approx(statistic(corrected, scores), abs=1e-9)
        assert found[name][1:] == pytest.approx([low, high], abs=(high - low) / 5)
