"""The verdict on a model from elsewhere."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fundus_jax import api
from fundus_jax.data import synthetic
from fundus_jax.errors import InputError

SETTINGS = {"image_size": 64, "sweep.onh": "40", "sweep.periphery": "30", "covariates": "iop"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    table = synthetic.write_cohort(tmp_path_factory.mktemp("audit"), 160, 64, seed=0, signal="disc")
    rows = pd.read_csv(table)
    rows.assign(iop=np.random.default_rng(0).normal(15 + 5 * rows.glaucoma, 3).round()).to_csv(
        table, index=False
    )
    return table


@pytest.fixture
def audit(study, table, tmp_path):
    def run(predictions):
        predictions.to_csv(file := tmp_path / "theirs.csv", index=False)
        return api.open_run(study(table, "audit", f"--predictions={file}", settings=SETTINGS))

    return run


def test_a_model_of_the_cup_is_evidence_and_one_of_a_covariate_is_not(audit, table, study):
    rows = pd.read_csv(table)[2:]
    run = audit(
        pd.DataFrame({"Image": "D:\\eyes\\" + rows.image.str.upper(), "prediction": 10 * rows.vcdr})
    )
    (verdict,) = run.table("verdicts").itertuples()
    assert (verdict.policy, verdict.verdict, verdict.n) == ("none", "evidence", 159)
    assert (
        run.photos.reason[:3].tolist() == ["no prediction"] * 2 + [""]
        and not (run.path / "models").exists()
    )
    figure = run.metrics.query("level == 'image' and metric == 'auc'").value.item()
    assert figure == pytest.approx(roc_auc_score(rows.glaucoma, rows.vcdr))
    assert "trained elsewhere" in (run.path / "report.html").read_text()

    noise = np.random.default_rng(0).normal(size=len(rows))
    run = audit(pd.DataFrame({"image": rows.image, "prediction": rows.iop + noise}))
    assert run.table("verdicts").verdict.item() == "inconclusive"
    assert run.table("shortcuts").set_index("shortcut").value["iop"] > 0.85
    with pytest.raises(InputError, match="holds an audit"):
        study(table)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (["nobody.jpg"], "'nobody.jpg' in row 2"),
        (["synthetic00000_left.jpg"] * 2, "one prediction.*row 3"),
    ],
)
def test_predictions_that_fit_no_row_are_refused(audit, images, message):
    with pytest.raises(InputError, match=message):
        audit(pd.DataFrame({"image": images, "prediction": 0.5}))


@pytest.mark.studies
def test_a_function_also_gets_its_occlusion_curve(table, tmp_path):
    run = api.audit(
        lambda images: (images[..., 1] > 0.72).sum(axis=(1, 2)), table, tmp_path, settings=SETTINGS
    )
    aucs = run.metrics.query("level == 'patient' and metric == 'auc'").set_index("policy").value
    assert aucs["none"] > 0.9 and aucs["periphery"] > 0.9 and abs(aucs["onh"] - 0.5) < 0.1
    assert (tmp_path / "figures/crop_size.png").exists()
