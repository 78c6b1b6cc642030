import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, and return its path."""

    def save(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def rows():
    """Ratings as a list of (user, item, rating[, time]) tuples."""
    return lambda ratings: list(ratings.to_frame().itertuples(index=False, name=None))
