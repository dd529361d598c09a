"""The columns that a table of photographs may have, apart from its labels."""

TEXT = ("image", "patient", "age", "sex", "site", "mean_deviation", "disc_mask")
RANGES = {
    "field_of_view": (5, 200),
    "disc_x": (0, 100_000),
    "disc_y": (0, 100_000),
    "disc_diameter": (1, 100_000),
}
GIVEN = (*TEXT, "eye", "split", *RANGES)
# What `prepare` adds to photos.csv
FOUND = (
    *("status", "reason", "disc_source", "identical_to", "record", "dataset", "copy_of", "note"),
    *("stereo_half", "disc_certainty", "eye_source", "eye_certainty", "width", "height"),
    *("fold", "validates", "camera", "disc_reach", "corrected", "quality", "vcdr_measured"),
)
# What it only works with
INTERNAL = (
    *("path", "mask_path", "digest", "mask_digest", "row", "surveyed", "left_out", "picture"),
    *("sketch", "thumbnail", "disc_share", "label", "years", "age_group", "line", "finding"),
)
GROUP, COVARIATE = "by ", "covariate "  # start the names of those columns
