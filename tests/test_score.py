import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from fundus_jax import main
from fundus_jax.errors import InputError
from fundus_jax.stats import clustered


@pytest.fixture
def score(tmp_path):
    def run(table, *flags, **saving):
        table.to_csv(file := tmp_path / "scores.csv", index=False, **saving)
        main.run(["", "score", f"--predictions={file}", f"--workdir={tmp_path / 'out'}", *flags])
        return {file.stem: pd.read_csv(file) for file in (tmp_path / "out").glob("*.csv")}

    return run


def figures(results, level="image"):
    return (
        results["metrics"]
        .query("level == @level")
        .set_index(["metric", "model"])
        .sort_index()
        .value
    )


def eyes(patients=60, seed=0, shift=1.2):
    """Two for each patient, which share the label and most of the noise."""
    random, owners = np.random.default_rng(seed), np.repeat(np.arange(patients), 2)
    noise = 0.8**0.5 * random.normal(size=patients)[owners] + 0.2**0.5 * random.normal(
        size=len(owners)
    )
    return pd.DataFrame(
        {"patient": owners, "label": owners % 2, "prediction": shift * (owners % 2) + noise}
    )


def test_obuchowskis_example(real_data, score):
    table = pd.read_csv(real_data / "statistics/obuchowski1997_mra.csv")
    table.columns = ["patient", "label", "one", "two"]
    results = score(table.melt(["patient", "label"], var_name="model", value_name="prediction"))
    np.testing.assert_allclose(figures(results)["auc"], [1027 / 1044, 1028.5 / 1044], atol=1e-12)
    np.testing.assert_allclose(
        figures(results)["auc_se_clustered"], [0.0108362875, 0.0096864433], atol=1e-10
    )
    test = results["comparisons"].query("level == 'image'").iloc[0]
    assert test.se == pytest.approx(0.0065768746, abs=1e-10) and round(test.p_value, 4) == 0.8271

    is_case, (patients, names) = table.label.to_numpy() == 1, pd.factorize(table.patient)
    aucs = [
        clustered.auc(is_case, table[name].to_numpy(float), patients, len(names))
        for name in ("one", "two")
    ]
    counts = np.array([is_case.sum(), (~is_case).sum(), is_case.sum() * (~is_case).sum()])
    found = np.diagonal(clustered.components(aucs), axis1=1, axis2=2).T * counts
    published = [
        [0.0013151307, 0.0022375873, 0.0051785478],
        [0.0009284122, 0.0022598583, -0.0005015760],
    ]
    np.testing.assert_allclose(found, published, atol=1e-10)


def test_with_one_row_a_patient_it_is_delongs_method(real_data, score):
    table = pd.read_csv(real_data / "statistics/asah.csv")
    table = table.assign(patient=table.index, label=table.outcome == "Poor")
    results = score(
        table.melt(["patient", "label"], ["wfns", "s100b", "ndka"], "model", "prediction")
    )
    np.testing.assert_allclose(
        figures(results)["auc"], [0.6119579946, 0.7313685637, 0.8236788618], atol=1e-10
    )
    variances = [0.0031908105493913, 0.00266868245717244, 0.00146991470882363]
    np.testing.assert_allclose(figures(results)["auc_se_clustered"] ** 2, variances, rtol=1e-10)
    tests = results["comparisons"].query("level == 'image'")
    np.testing.assert_allclose(
        tests[["z", "p_value"]].iloc[0], [2.20898359144091, 0.0271757822291882], rtol=1e-10
    )
    assert sorted(tests.p_holm / tests.p_value) == pytest.approx([1, 2, 3])


@given(seed=st.integers(0, 10_000), digits=st.sampled_from([0, 1, 6]))
def test_points_of_the_roc_curve_equal_scikit_learns(seed, digits):
    table = eyes(20, seed).round(digits)
    scored = table.label.to_numpy() == 1, table.prediction.to_numpy(), table.patient.to_numpy(), 20
    false, true, _ = sk.roc_curve(table.label, table.prediction, drop_intermediate=False)
    assert clustered.auc(*scored).value == pytest.approx(sk.auc(false, true))
    for specificity in (0.8, 0.85, 0.95):
        expected = true[false <= 1 - specificity + 1e-9].max()
        assert clustered.sensitivity_at(specificity, *scored).value == pytest.approx(expected)
    flagged = table.prediction > clustered.youden_threshold(*scored[:2])
    assert sk.balanced_accuracy_score(table.label, flagged, adjusted=True) == pytest.approx(
        (true - false).max()
    )


@pytest.mark.studies
def test_intervals_cover_the_truth_with_correlated_eyes():
    normal, covered = scipy.stats.norm, []
    truths = normal.cdf(1.2 / 2**0.5), normal.cdf(1.2 - normal.ppf(0.85))
    for seed in range(1500):
        table = eyes(200, seed)
        scored = (
            table.label.to_numpy() == 1,
            table.prediction.to_numpy(),
            table.patient.to_numpy(),
            200,
        )
        found = clustered.auc(*scored).figure(), clustered.sensitivity_at(0.85, *scored)
        covered.append(
            [one.ci_low < truth < one.ci_high for one, truth in zip(found, truths, strict=True)]
        )
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)


def test_the_threshold_comes_from_each_folds_validation_rows(score):
    rows = [
        (f"{fold}{split}{number}", number // 2, offset + value, split, fold)
        for fold, offset in (("a", 0), ("b", 100))
        for split, values in (("val", (0, 1, 3, 4)), ("Test", (1, 2.5, 2.6, 9)))
        for number, value in enumerate(values)
    ]
    found = figures(
        score(pd.DataFrame(rows, columns=["patient", "label", "prediction", "split", "fold"]))
    )
    wanted = ["sensitivity", "specificity", "auc_fold_mean", "auc_fold_sd", "auc"]
    assert found[wanted].tolist() == [1, 0.5, 1, 0, 1]  # the offset does not count


def test_severities_and_named_groups(score):
    table = eyes(400)
    table["Mean deviation"] = np.where(table.patient % 4 == 1, "-6 dB", "\N{MINUS SIGN}6,5")
    table["prediction"] += table.patient % 4 == 3
    table["Ancestry"] = np.where(table.patient < 200, "=A", "B")
    results = score(table, "--by=ancestry")
    aucs = results["subgroups"].query("metric == 'auc'").set_index("group").value
    for group, rows in {
        "mild": table[table.patient % 4 != 3],
        "'=A": table[table.patient < 200],
    }.items():
        assert aucs[group] == pytest.approx(sk.roc_auc_score(rows.label, rows.prediction))
    tests = results["subgroup_comparisons"].set_index("by")
    assert tests.p_value["severity"] < 0.001 and tests.p_value["ancestry"] > 0.05
    errors = results["subgroups"].query("metric == 'auc_se_clustered' and by == 'ancestry'").value
    assert tests.se["ancestry"] == pytest.approx(np.hypot(*errors))  # they share no patient


def test_a_european_spreadsheet_in_another_order_gives_the_same(score):
    table = pd.concat([eyes().assign(model="a"), eyes(seed=1).assign(model="b")])
    expected = score(table)
    typed = pd.concat([table[:1], table[1:].sample(frac=1, random_state=0)]).rename(
        columns=str.upper
    )
    found = score(typed.replace({"LABEL": {0: "Normal", 1: "GON+"}}), sep=";", decimal=",")
    for name in ("metrics", "comparisons"):
        pd.testing.assert_frame_equal(found[name], expected[name])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="label"), "no column 'label'.*needs patient, label"),
        (lambda table: table.assign(label=1), "one class"),
        (lambda table: table.assign(label=2), "'2' in row 2"),
        (
            lambda table: table.assign(prediction=table.prediction.shift()),
            "needs its prediction.*row 2",
        ),
        (lambda table: table.assign(prediction="inf"), "takes numbers"),
        (lambda table: table.assign(image=table.patient), "each photograph once"),
        (lambda table: table.assign(split=["test", "val"] * 60), "another split too"),
    ],
)
def test_a_table_that_cannot_be_scored_is_refused(score, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        score(change(eyes()))
    assert not (tmp_path / "out").exists()


def test_a_studys_results_are_not_overwritten(score, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/config.json").write_text("{}")
    with pytest.raises(InputError, match="another --workdir"):
        score(eyes())
