import pytest

from tests.models.loops import LOOPS
from tests.models.provider import Provider


@pytest.fixture
def provider(monkeypatch):
    provider = Provider()
    quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (provider.environment() | quiet).items():
        monkeypatch.setenv(name, value)
    yield provider
    provider.shutdown()
    provider.server_close()
    assert not provider.rejected, "a request was not well formed"


@pytest.fixture(params=LOOPS)
def loop(request):
    return LOOPS[request.param]
