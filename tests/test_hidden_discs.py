"""The claim that a circle hides a located disc, against experts' masks."""

import cv2
import numpy as np
import pandas as pd
import pytest

from fundus_jax.data.pictures import survey
from fundus_jax.evaluation import visibility

SETS = {
    "drishti_gs": ("Training/Images/*", "Training/GT/{0}/SoftMap/{0}_ODsegSoftmap.png", 127),
    "idrid": ("images/*", "masks/{0}.*", 0),
    "small_cups": ("images/*", "masks/{0}.*", 64),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_the_circle_that_is_said_to_hide_a_disc_does(real_data, name):
    images, masks, level = SETS[name]
    rows = []
    for file in sorted((real_data / name).glob(images)):
        row = dict(zip(survey.COLUMNS, survey.inspect_file(str(file)).columns(), strict=True))
        mask = cv2.imread(next((real_data / name).glob(masks.format(file.stem)))).max(axis=2)
        y, x = (np.array(np.nonzero(mask > level)) + 0.5) * row["width"] / mask.shape[1]
        rows.append(row | {"needed": 2 * np.hypot(x - row["disc_x"], y - row["disc_y"]).max()})
    photos = pd.DataFrame(rows).assign(disc_percent=23)
    claimed = visibility.hidden_from(photos, 512) / 23 * photos.disc_diameter
    shows = photos.needed > claimed
    print(f"{name}: {claimed.count()} of {len(photos)} claimed, {shows.sum()} wrongly")
    assert claimed.count() >= 0.9 * len(photos) and shows.mean() <= 0.02
