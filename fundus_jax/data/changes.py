"""How a table's rows differ from those that a run was trained on."""

from pathlib import Path

import pandas as pd

from fundus_jax.data.records import FINGERPRINTED
from fundus_jax.data.tables import unescaped, write_table
from fundus_jax.errors import first_few

NAMES = {"digest": "the file's content", "mask_digest": "the mask's content", "reason": "exclusion"}


def remember(photos: pd.DataFrame, path: Path) -> None:
    write_table(_as_text(photos), path)


def differences(photos: pd.DataFrame, path: Path) -> str:
    if not path.exists():  # the run is an earlier release's
        return "its rows, labels or files"
    stored = pd.read_csv(path, dtype=str, keep_default_na=False).apply(unescaped)
    old, new = (
        table.set_index(["image", table.groupby("image").cumcount()])
        for table in (stored, _as_text(photos))
    )
    both = old.index.intersection(new.index)
    changed = old.loc[both] != new.loc[both]
    kinds = {
        "rows added": new.index.difference(both),
        "rows removed": old.index.difference(both),
        **{f"{NAMES.get(name, name)} differs": both[changed[name]] for name in FINGERPRINTED},
    }
    found = [
        f"{kind}: {first_few(rows.get_level_values('image'), 3)}"
        for kind, rows in kinds.items()
        if len(rows)
    ]
    return "; ".join(found) or "the rows are in another order"


def _as_text(photos: pd.DataFrame) -> pd.DataFrame:
    return photos[["image", *FINGERPRINTED]].astype(str).fillna("")
