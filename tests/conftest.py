import pytest
from hypothesis import settings

from tests import examples

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """No test touches the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BAYES_NBM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", params=["gp-nbm", "tanh-mpnbm"])
def any_fit(request):
    """A small fit under each rule."""
    return examples.fitted(request.param)
