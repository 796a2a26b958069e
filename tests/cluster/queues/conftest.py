"""The real Kueue and JobSet, which are built from their Go modules."""

import pytest

from generators import upstream
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.sandbox import host


@pytest.fixture(scope="session")
def with_queues(request):
    host.check()
    return Programs(upstream.queues(*filter(None, [request.config.getoption("--binaries")])))
