"""Items as people name them: by id or by title."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.errors import InputError
from bayes_nbm.recommender.posterior import Posterior

YEAR = re.compile(r"\s*\(\d{4}\)$")
TRAILING_ARTICLE = re.compile(r"^([^(]*), (the|a|an)(?=$| \()")


def find_items(posterior: Posterior, names: Sequence[Any]) -> np.ndarray:
    """The row of each id or, failing that, title. Case and a year in brackets are optional."""
    rows = posterior.item_ids.codes(names)
    missing = np.flatnonzero(rows < 0).tolist()
    if missing:
        by_title = _title_index(posterior)
        for place in missing:
            rows[place] = _find_title(posterior, by_title, names[place])
    return rows


def item_columns(posterior: Posterior, rows: np.ndarray, name: str = "item") -> dict[str, Any]:
    """The ids of table rows and, if the model has them, their titles."""
    columns = {name: posterior.item_ids.labels.take(rows)}
    if posterior.titles is not None:
        columns["title"] = pd.Series(posterior.titles[rows], dtype=object).to_numpy()
    return columns


def _spoken(title: str) -> str:
    return TRAILING_ARTICLE.sub(r"\2 \1", title.strip().casefold())


def _title_index(posterior: Posterior) -> dict[str, list[int]]:
    # Kept on the model, as a server looks titles up on every request.
    if "by_title" not in vars(posterior):
        index: dict[str, list[int]] = {}
        for row, title in enumerate([] if posterior.titles is None else posterior.titles):
            for form in {_spoken(title), YEAR.sub("", _spoken(title))} if title else ():
                index.setdefault(form, []).append(row)
        vars(posterior)["by_title"] = index
    return vars(posterior)["by_title"]


def _find_title(posterior: Posterior, by_title: dict[str, list[int]], name: Any) -> int:
    rows = by_title.get(_spoken(str(name)), [])
    if len(rows) == 1:
        return rows[0]

    def listed(rows: list[int]) -> str:
        assert posterior.titles is not None
        ids = posterior.item_ids.text
        return " or ".join(f"{posterior.titles[row]!r} (id {ids[row]})" for row in rows[:4])

    if rows:
        raise InputError(f"{name!r} could be {listed(rows)}; give the id")
    close = difflib.get_close_matches(_spoken(str(name)), by_title, 1)
    hint = f"; did you mean {listed(by_title[close[0]])}?" if close else ""
    raise InputError(f"the model has no item {name!r}{hint}")
