"""What could give a label away without any sign of disease, and what each is worth alone."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Float

from fundus_jax.errors import InputError
from fundus_jax.evaluation.pixels import OFFSETS, PIXELS
from fundus_jax.spec.tasks import MEASURED_VCDR, Task
from fundus_jax.stats import adjusted, clustered
from fundus_jax.tables import cells, people, privacy
from fundus_jax.tables.columns import COVARIATE, GIVEN

COLUMNS: dict[str, Sequence[str]] = {
    "age": ("age",),
    "sex": ("sex",),
    "site": ("site",),
    "photo_count": ("photo_count",),
    "disc_position": ("disc_x", "disc_y", *OFFSETS),
    "disc_size": ("disc_size",),
    "image_size": ("width", "height", "size"),
    "camera": ("camera",),
    "pixels": PIXELS,
    "quality": ("quality",),
}
TRACKERS = ("pixels", "quality")  # they only track their cause, such as a camera or a cataract
OUTLINE = "outline"  # the output of a setting's `mask_only` control
TABLE = ["task", "dataset", "shortcut", "status", "metric", "value", "ci_low", "ci_high", "n"]
FOLDS, RIDGE = 5, 5.0  # of the regression that measures a shortcut alone

Terms = Float[np.ndarray, "photographs terms"]


def from_table(photos: pd.DataFrame) -> pd.DataFrame:
    """`photos` holds all of a data set's kept rows."""
    width, height = photos.width.astype(float), photos.height.astype(float)
    return pd.DataFrame(
        {
            "age": people.ages(photos.age),
            "sex": people.sexes(photos.sex),
            "disc_x": photos.disc_x / width % 1,  # a stereo pair's second half starts at `width`
            "disc_y": photos.disc_y / height,
            "site": people.categories(photos.site).str.casefold(),
            "width": width,
            "height": height,
            "size": (width.astype(str) + " x " + height.astype(str)).fillna(""),
            "photo_count": np.log(photos.groupby("patient").image.transform("size")),
        }
    )


def of_photos(
    photos: pd.DataFrame, task: Task, covariates: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Each shortcut's columns, for rows with the columns of `pixels.measured`."""
    columns = from_table(photos).join(photos[[*PIXELS, *OFFSETS, "quality"]])
    columns["disc_size"] = photos.disc_percent * photos.frame_degrees
    columns["camera"] = photos.camera + photos.image.str.extract(r"(\.\w+|)$")[0].str.casefold()
    found = {name: columns[list(names)] for name, names in COLUMNS.items()}
    for name in covariates:
        if MEASURED_VCDR.is_of(name) and COVARIATE + name not in photos:
            found[MEASURED_VCDR.name] = photos[[MEASURED_VCDR.label]]
        elif name not in GIVEN or name not in found:
            typed = photos.get(COVARIATE + name, pd.Series("", photos.index))
            is_taken = name in (*COLUMNS, OUTLINE, "all", MEASURED_VCDR.name) and not task.is_of(
                name
            )
            found[f"{name} in the table" if is_taken else name] = _covariate(typed)
    return {name: table for name, table in found.items() if not task.is_of(name)}


def _covariate(typed: pd.Series) -> pd.DataFrame:
    """Numbers with a few words among them, such as `>40` or `refused`, are both."""
    try:
        return cells.measurements(typed).to_frame()
    except InputError:
        numbers = pd.to_numeric(
            typed.str.extract(r"^\W*?(-?\d+(?:[.,]\d+)?)[^\d]*$")[0].str.replace(",", ".")
        )
    if numbers.count() < 0.8 * (~cells.is_missing(typed)).sum():
        return people.categories(typed).to_frame()
    return pd.DataFrame(
        {"number": numbers, "word": people.categories(typed.mask(numbers.notna(), ""))}
    )


def terms_of(columns: pd.DataFrame, patients: pd.Series) -> Terms:
    """Splines of numbers, and an indicator for each category of five patients or more."""
    parts = [np.zeros((len(columns), 0))]
    for _, column in columns.items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(adjusted.natural_spline(column.to_numpy(float)))
        else:
            sizes = patients.groupby(column.to_numpy()).nunique()
            common = sizes.index[sizes >= privacy.FEWEST_PATIENTS].to_numpy()
            parts.append(column.to_numpy()[:, None] == common)
    return adjusted.standardised(np.hstack(parts))


def patient_means(patients: np.ndarray) -> scipy.sparse.csr_array:
    """A matrix from photographs to their patients' means. `patients` numbers them from 0."""
    weights = 1 / np.bincount(patients)[patients]
    return scipy.sparse.csr_array((weights, (patients, np.arange(len(patients)))))


def patient_labels(labels: np.ndarray, patients: np.ndarray, is_class: bool) -> np.ndarray:
    means = patient_means(patients) @ labels
    return (means > 0).astype(float) if is_class else means


def worth(
    task: Task, labels: np.ndarray, patients: np.ndarray, terms: Mapping[str, Terms]
) -> Iterator[dict[str, object]]:
    """Rows of shortcuts.csv: each one's figure alone, and that of `all` together.

    They are cross-validated within the test set, so a shortcut counts in either direction.
    """
    means, labels = patient_means(patients), patient_labels(labels, patients, task.is_class)
    order = np.lexsort([np.random.default_rng(0).random(len(labels)), labels])
    folds = order.argsort() % FOLDS
    for name, own in {**terms, "all": np.hstack(list(terms.values()))}.items():
        own = adjusted.standardised(means @ own)
        row = {
            "shortcut": name,
            "metric": "auc" if task.is_class else "pearson_r",
            "n": len(labels),
        }
        if not own.size or len(labels) < 2 * FOLDS:
            yield row | {"status": "not available"}
            continue
        fitted = np.empty(len(labels))
        for fold in range(FOLDS):
            known, truth = own[folds != fold], labels[folds != fold]
            gram = known.T @ known + RIDGE * np.eye(own.shape[1])
            weights = np.linalg.solve(gram, known.T @ (truth - truth.mean()))
            fitted[folds == fold] = (own[folds == fold] @ weights).round(9)  # equal rows must tie
        yield row | {
            "status": "measured",
            **_figure(fitted, labels, folds, task.is_class)._asdict(),
        }


def _figure(
    fitted: np.ndarray, labels: np.ndarray, folds: np.ndarray, is_class: bool
) -> clustered.Figure:
    count, inflation = len(labels), 2**0.5
    if is_class:
        scores = clustered.placements(labels == 1, fitted, folds)
        return clustered.auc(labels == 1, scores, np.arange(count), count).figure(inflation)
    if not (fitted.std() and labels.std()):
        return clustered.Figure(0.0)
    value = np.corrcoef(fitted, labels)[0, 1].clip(-0.999999, 0.999999)
    reach = inflation * clustered.Z / (count - 3) ** 0.5
    return clustered.Figure(value, *np.tanh(np.arctanh(value) + np.array([-reach, reach])))
