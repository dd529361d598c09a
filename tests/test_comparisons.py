import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.metrics import roc_auc_score

from fundus_jax.evaluation import baselines, comparisons, shortcuts
from fundus_jax.evaluation.metrics import Statistics
from fundus_jax.evaluation.scores import scores_in
from fundus_jax.spec.tasks import GLAUCOMA
from fundus_jax.tables import people


def predictions(labels, scores):
    """`scores` maps (policy, diameter, mode) to a score for each patient."""
    ids = [str(number) for number in range(len(labels))]
    cases = pd.DataFrame({"patient": ids, "image": ids, "label": labels})
    return pd.concat(
        cases.assign(
            policy=policy,
            diameter=diameter,
            mode=mode,
            prediction=values,
            model=f"{policy}{diameter}{mode}",
        )
        for (policy, diameter, mode), values in scores.items()
    ).assign(task="glaucoma", dataset="a", split="test", region="")


def comparison_table(rows, seeds=None):
    sets = list(scores_in(rows, [GLAUCOMA]))
    return comparisons.comparison_table(
        sets, Statistics("patient"), ("unmasked", "controls"), seeds
    )


def test_a_difference_allows_for_the_luck_of_training():
    random, labels = np.random.default_rng(0), np.arange(4000) % 2
    noise = random.normal(size=4000)
    rows = predictions(
        labels,
        {("none", 0, "retrain"): noise + labels, ("onh", 30, "retrain"): noise + 0.9 * labels},
    )

    def p_value(spread):
        values = [0.76 + spread, 0.76 - spread, 0.76, 0.74 - spread, 0.74, 0.74 + spread]
        seeds = pd.DataFrame(
            {"model": np.repeat(rows.model.unique(), 3), "seed": [0, 1, 2] * 2, "value": values}
        )
        table = comparison_table(rows, seeds.assign(task="glaucoma", dataset="a"))
        return table.query("against == 'unmasked'").p_value.item()

    assert p_value(0.001) < 0.001 and p_value(0.03) > 0.2


def test_a_paired_test_agrees_with_delongs(real_data):
    table = pd.read_csv(real_data / "statistics/asah.csv")
    scores = {("none", 0, "retrain"): table.s100b, ("onh", 30, "retrain"): table.wfns}
    rows = comparison_table(predictions((table.outcome == "Poor") * 1, scores))
    row = rows[rows.against == "unmasked"].iloc[0]
    assert row.difference == pytest.approx(0.8236788618 - 0.7313685637)
    assert row.p_value == pytest.approx(0.0272, abs=0.005)  # pROC's


def test_each_setting_meets_its_own_outline_and_every_baseline():
    random, labels = np.random.default_rng(0), np.arange(300) % 2
    framing = 1.5 * labels + random.normal(size=300)
    scores = {
        ("none", 0, "retrain"): framing + 0.4 * labels,
        ("none", 0, "mask_only"): np.zeros(300),
        ("none", 0, "age_sex"): 0.5 * labels + random.normal(size=300),
        ("onh", 30, "retrain"): framing + 0.4 * labels,
        ("onh", 30, "mask_only"): framing,
        ("onh", 60, "retrain"): framing + 0.1 * random.normal(size=300),
        ("onh", 60, "mask_only"): framing,
        ("onh", 60, "occlusion"): labels,
    }
    rows = comparison_table(predictions(labels, scores))
    strongest = rows[rows.strongest].set_index("diameter")
    assert strongest.against.tolist() == ["age_sex", "mask_only", "mask_only"]
    assert strongest.reference[30] == pytest.approx(roc_auc_score(labels, framing))
    # The gain of 0.05 lies well within either figure's own interval.
    assert (strongest.ci_low > 0).tolist() == [True, True, False]
    assert ((rows.p_value < 0.05) == (rows.ci_low * rows.ci_high > 0)).all()
    assert "occlusion" not in {*rows["mode"], *rows.against}


@pytest.mark.parametrize("patients", [6, 60])
@pytest.mark.studies
def test_sixteen_guessers_seldom_beat_chance(patients):
    random, labels = np.random.default_rng(0), np.arange(patients) % 2
    settings = [("none", 0, "retrain"), *(("onh", size, "retrain") for size in range(1, 16))]
    findings = 0
    for _ in range(40):
        scores = {setting: random.normal(size=patients) for setting in settings}
        rows = comparison_table(predictions(labels, scores))
        findings += (rows.ci_low[rows.against == "no_skill"] > 0).any()
    assert findings <= scipy.stats.binom.ppf(0.99, 40, 0.025)


def test_baselines_learn_the_columns_that_vary():
    random, labels = np.random.default_rng(0), pd.Series(np.arange(400) % 2)
    photos = pd.DataFrame(
        {
            "image": range(400),
            "patient": np.where(labels, np.arange(400) // 4, -np.arange(400) - 1),
            "age": [f"{age:.0f} years" for age in random.normal(55 + 14 * labels, 10)],
            "sex": random.choice(["F", "male", ""], 400),
            "site": "",
            # Controls lie to either side, which no straight line separates.
            "disc_x": random.normal(500 + (1 - labels) * random.choice([-200, 200], 400), 30),
            "disc_y": 500.0,
            "width": 1000,
            "height": 1000,
        }
    )
    columns = shortcuts.from_table(photos)
    fitted = baselines.fit(columns[:200], labels[:200], is_class=True)
    aucs = {
        name: roc_auc_score(labels[200:], model(columns[200:])) for name, model in fitted.items()
    }
    by_age = scipy.stats.norm.cdf(1.4 / 2**0.5)
    assert aucs == pytest.approx(
        {"age_sex": by_age, "disc_position": 1, "photo_count": 1}, abs=0.05
    )


def test_ages_and_sexes_as_people_type_them():
    typed = ["64", "64,5", "064Y", "64 yrs.", ">89", "90+", "", "03/01/1950", "1950", "6 months"]
    expected = [64, 64.5, 64, 64, 89, 90, *[np.nan] * 4]
    np.testing.assert_array_equal(people.ages(pd.Series(typed)), expected)
    sexes = people.sexes(pd.Series(["F", "Female", "m", "n/a", "1"]))
    assert sexes.tolist() == ["female", "female", "male", "unknown", "1"]
