import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from fundus_jax.evaluation.metrics import metrics_table
from fundus_jax.stats import kernels
from fundus_jax.stats.bootstrap import bootstrap, resample_counts

PATIENTS = np.repeat(np.arange(20), np.tile([1, 2, 3, 2], 5))
REFERENCES = {
    "auc": sk.roc_auc_score,
    "r2": sk.r2_score,
    "mae": sk.mean_absolute_error,
    "mae_baseline": lambda labels, _: sk.mean_absolute_error(
        labels, np.full_like(labels, labels.mean())
    ),
    "pearson_r": lambda labels, predictions: scipy.stats.pearsonr(labels, predictions).statistic,
}


def cases(kernel, seed, levels):
    """Predictions take only `levels` values, so they tie within and between classes."""
    random = np.random.default_rng(seed)
    labels = (
        random.permutation(40) % 2.0
        if kernel is kernels.classification
        else random.integers(0, 20, 40) / 20
    )
    return labels, random.integers(0, levels, (2, 40)) / levels


@pytest.mark.parametrize("kernel", [kernels.classification, kernels.regression])
@given(seed=st.integers(0, 10_000), levels=st.sampled_from([2, 3, 10, 10**6]))
def test_metrics_equal_scikit_learns(kernel, seed, levels):
    labels, predictions = cases(kernel, seed, levels)
    for metric, estimate in bootstrap(kernel, labels, predictions, PATIENTS, 100, 0).items():
        np.testing.assert_allclose(
            estimate.value, [REFERENCES[metric](labels, row) for row in predictions], atol=1e-12
        )


@pytest.mark.parametrize("kernel", [kernels.classification, kernels.regression])
def test_intervals_equal_a_loop_over_resampled_patients(kernel):
    labels, predictions = cases(kernel, 0, 5)
    counts = np.hstack(list(resample_counts(20, 300, seed=4)))[:, :300].astype(int)
    assert (counts.sum(axis=0) == 20).all()
    resamples = [np.repeat(np.arange(40), drawn[PATIENTS]) for drawn in counts.T]
    for metric, estimate in bootstrap(kernel, labels, predictions, PATIENTS, 300, 4).items():
        draws = [REFERENCES[metric](labels[rows], predictions[1, rows]) for rows in resamples]
        np.testing.assert_allclose(
            [estimate.ci_low[1], estimate.ci_high[1]], np.percentile(draws, [2.5, 97.5])
        )


def test_intervals_agree_with_scipy_and_copies_of_a_photograph_do_not_narrow_them():
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2.0
    scores = labels + random.normal(size=200)
    expected = scipy.stats.bootstrap(
        (labels, scores),
        sk.roc_auc_score,
        paired=True,
        vectorized=False,
        n_resamples=1500,
        method="percentile",
        rng=0,
    ).confidence_interval
    copied = np.repeat(np.arange(200), 4)
    auc = bootstrap(kernels.classification, labels[copied], scores[None, copied], copied, 5000, 0)[
        "auc"
    ]
    np.testing.assert_allclose([auc.ci_low[0], auc.ci_high[0]], expected, atol=0.008)


def test_a_constant_prediction_has_chance_auc_and_no_correlation():
    labels, constant = np.arange(40) % 2.0, np.full((1, 40), 0.3)
    assert bootstrap(kernels.classification, labels, constant, PATIENTS, 100, 0)["auc"].value == 0.5
    assert np.isnan(
        bootstrap(kernels.regression, labels, constant, PATIENTS, 100, 0)["pearson_r"]
    ).all()


def test_runs_are_averaged_and_a_patient_takes_their_highest_score():
    photos = [
        ("a1", "a", 0, [0.1, 0.1]),
        ("a2", "a", 1, [0.9, 0.3]),
        ("b", "b", 0, [0.2, 0.8]),
        ("c", "c", 1, [0.4, 0.4]),
    ]
    rows = [(*photo, seed, runs[seed], "test") for *photo, runs in photos for seed in (0, 1)]
    rows.append(("d", "d", 0, 0, 1.0, "validation"))
    predictions = pd.DataFrame(
        rows, columns=["image", "patient", "label", "seed", "prediction", "split"]
    )
    table = metrics_table(
        predictions.assign(
            task="glaucoma", dataset="x", policy="none", diameter=0, mode="retrain", region=""
        ),
        100,
        0,
    )
    assert table[table.metric == "auc"][["level", "value", "n"]].to_numpy().tolist() == [
        ["patient", 0.5, 3],
        ["image", 0.75, 4],
    ]


@pytest.mark.parametrize("label", [0.0, 1.0])
def test_one_class_has_no_auc(label):
    _, predictions = cases(kernels.classification, 0, 5)
    estimates = bootstrap(kernels.classification, np.full(40, label), predictions, PATIENTS, 100, 0)
    assert np.isnan(estimates["auc"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("patients", [60, 200, 720])
def test_intervals_cover_the_truth_with_correlated_eyes(patients):
    """A patient has one to three photographs, which share the label and 80% of the noise."""
    random = np.random.default_rng(0)
    owners = np.repeat(np.arange(patients), random.integers(1, 4, patients))
    labels = (np.arange(patients) < 0.4 * patients)[owners] * 1.0
    truths = {
        "auc": scipy.stats.norm.cdf(1.2 / 2**0.5),
        "r2": 0.64,
        "mae": 0.6 * (2 / np.pi) ** 0.5,
    }

    def noise():
        return 0.8**0.5 * random.normal(size=patients)[owners] + 0.2**0.5 * random.normal(
            size=len(owners)
        )

    covered = []
    for seed in range(2000):
        vcdrs = noise()
        estimates = bootstrap(
            kernels.classification, labels, (1.2 * labels + noise())[None], owners, 1000, seed
        )
        estimates |= bootstrap(
            kernels.regression, vcdrs, (vcdrs + 0.6 * noise())[None], owners, 1000, seed
        )
        covered.append(
            {
                name: estimates[name].ci_low[0] < truth < estimates[name].ci_high[0]
                for name, truth in truths.items()
            }
        )
    coverage = pd.DataFrame(covered).mean()
    print(patients, coverage.to_dict())
    assert coverage.between(0.93, 0.97).all()
