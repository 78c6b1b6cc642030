"""Tags, years and embeddings from the columns of an item table."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_nbm.data.columns import NAMES, plain
from bayes_nbm.data.ids import factorize
from bayes_nbm.data.numbers import EMPTY, parse_numbers
from bayes_nbm.data.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NO_TAG = {*EMPTY, "(no genres listed)", "unknown"}
EMBEDDING = r"(?:embedding|emb|vector|vec)s?(\d*)"
YEAR = r"(?<!\d)(1[0-9]{3}|20[0-9]{2})(?:[01][0-9][0-3][0-9])?(?!\d)"


def cell_texts(column: pd.Series) -> pd.Series:
    """The cells as trimmed strings, None where empty."""
    rows, distinct = factorize(column)
    texts = [str(value).strip() or None for value in distinct.tolist()]
    return pd.Series(np.array([*texts, None], object)[rows], dtype=object)


def years_in(dates: pd.Series | None, titles: pd.Series) -> pd.Series:
    """The year of each date, or else the last "(1995)" of the title."""
    years = titles.str.extract(r".*\((1[0-9]{3}|20[0-9]{2})[-–]?[0-9 ]*\)")[0].astype(float)
    return years if dates is None else dates.str.extract(YEAR)[0].astype(float).fillna(years)


def tag_matrix(
    table: Table, found: dict[str, int], rows: np.ndarray, n_items: int, named: bool
) -> tuple[csr_array | None, tuple[str, ...]]:
    """Items × tags, from columns that list tags and from columns of 0s and 1s."""
    pairs: list[tuple[int, str]] = []
    for position, column in enumerate(table.columns):
        name = table.header[position] if table.header else ""
        spare = not named and position not in found.values()
        if position == found.get("tags") or (spare and re.fullmatch(NAMES["tags"][0], plain(name))):
            codes, cells = factorize(column)
            tags = [*(_tags(cell, name) for cell in cells.tolist()), []]
            pairs += [
                (row, tag) for row, k in zip(rows.tolist(), codes, strict=True) for tag in tags[k]
            ]
        elif (
            spare
            and name
            and not re.fullmatch(f"{EMBEDDING}|{'|'.join(NAMES['user'])}", plain(name))
        ):
            flags = parse_numbers(column)
            if np.isin(flags[rows >= 0], (0, 1)).all():
                pairs += [(row, name) for row in rows[flags == 1].tolist()]
    pairs = [(row, tag) for row, tag in pairs if tag.casefold() not in NO_TAG]
    if not pairs:
        return None, ()
    from scipy.sparse import csr_array

    # "Sci-Fi" and "sci-fi" are one tag.
    spelling = {tag.casefold(): tag for tag in sorted({tag for _, tag in pairs}, reverse=True)}
    code_of = {key: code for code, key in enumerate(sorted(spelling))}
    entries = np.array(sorted({(row, code_of[tag.casefold()]) for row, tag in pairs}), np.int32)
    matrix = csr_array((np.ones(len(entries), np.float32), entries.T), (n_items, len(code_of)))
    return matrix, tuple(spelling[key] for key in code_of)


def embedding_matrix(table: Table, rows: np.ndarray, n_items: int) -> np.ndarray | None:
    """Items × dimensions, from numbered columns or from one column of lists."""
    matches = [re.fullmatch(EMBEDDING, plain(name)) for name in table.header or []]
    numbered = sorted((int(match[1]), k) for k, match in enumerate(matches) if match and match[1])
    if numbered:
        positions = [k for _, k in numbered]
        vectors = np.column_stack([parse_numbers(table.columns[k]) for k in positions])
    elif any(matches):
        position = next(k for k, match in enumerate(matches) if match)
        vectors = _listed_vectors(table, position)
        positions = [position] * vectors.shape[1]
    else:
        return None
    filled = ~np.isnan(vectors).all(axis=1)
    usable = np.abs(vectors) <= np.finfo(np.float32).max
    for dimension, position in enumerate(positions):
        problem = "the embedding {} is incomplete or is not finite numbers"
        table.refuse(filled & ~usable[:, dimension], position, problem)
    items, first = np.unique(rows[filled], return_index=True)
    result = np.zeros((n_items, len(positions)), np.float32)
    result[items] = vectors[filled][first]
    return result if filled.any() else None


def _listed_vectors(table: Table, position: int) -> np.ndarray:
    vectors = [_vector(cell) for cell in table.columns[position].tolist()]
    lengths = np.array([len(vector) for vector in vectors])
    length = lengths[np.argmax(lengths > 0)]
    problem = f"the embedding {{}} is not a list of {length} numbers like the first"
    table.refuse((lengths > 0) & (lengths != length), position, problem)
    return np.stack([vector if len(vector) else np.full(length, np.nan) for vector in vectors])


def _vector(cell: Any) -> np.ndarray:
    if isinstance(cell, str):
        cell = re.findall(r"[^\s,;|\[\](){}]+", cell)
    elif np.ndim(cell) == 0 and pd.isna(cell):
        cell = []
    try:
        return np.array(cell, np.float64).ravel()
    except TypeError, ValueError:
        return np.full(len(cell), np.inf)


def _tags(cell: Any, column_name: str) -> list[str]:
    if pd.api.types.is_list_like(cell):
        return [str(tag).strip() for tag in cell]
    cell = str(cell).strip()
    if column_name.endswith(":token_seq"):  # RecBole's name for a list that spaces divide.
        return cell.split()
    single = plain(column_name) == "tag"  # It holds one free-text tag a row, commas and all.
    if cell.startswith("[") and cell.endswith("]"):  # A list, as Python or JSON prints it.
        quoted = re.findall(r"""name['"]: ['"](.*?)['"]\s*[,}]""", cell)
        return quoted or [tag.strip(" '\"") for tag in re.split(r""",|(?<=') (?=')""", cell[1:-1])]
    return [tag.strip() for tag in re.split(r"\|" if single or "|" in cell else "[,;]", cell)]
