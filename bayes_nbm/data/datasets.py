"""The MovieLens data sets (Harper and Konstan 2015), fetched once and kept."""

import os
from pathlib import Path

from bayes_nbm.data.table import notice
from bayes_nbm.errors import InputError

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
MD5 = {
    "ml-100k": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m": "ce571fd55effeba0271552578f2648bd",
    "ml-20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "ml-32m": "d472be332d4daa821edc399621853b57",
}
DATA_SETS = tuple(MD5)


def fetch(name: str) -> Path:
    """The data set's zip in the cache. A download that fails its checksum is not kept."""
    import pooch

    folder = Path(os.environ.get("BAYES_NBM_CACHE") or pooch.os_cache("bayes-nbm"))
    url, target = f"{BASE_URL}{name}.zip", folder / f"{name}.zip"
    if not target.exists():
        notice(f"downloading {url}; GroupLens' terms of use are in the README inside")
    try:
        cache = pooch.create(folder, BASE_URL, registry={target.name: f"md5:{MD5[name]}"})
        return Path(cache.fetch(target.name))
    except (OSError, ValueError) as error:
        cause = "wrong checksum" if "hash" in str(error) else type(error).__name__
        raise InputError(
            f"could not download {url} ({cause}); fetch it by hand, "
            f"then save it as {target} or pass its path"
        ) from error
