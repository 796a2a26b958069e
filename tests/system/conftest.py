"""Real servers on loopback, for the tests that need more than Python."""

import pytest

from tests.support.system.servers import Servers, started_api_server


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    """An empty kube-apiserver with no controllers, so nothing that it holds is ever run."""
    with started_api_server(tmp_path_factory.mktemp("api-server")) as api:
        yield api


@pytest.fixture
def servers(tmp_path):
    with Servers(tmp_path) as started:
        yield started
