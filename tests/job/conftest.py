"""Fixtures that several files of tests use."""

import pytest

from cluster import Cluster, obstacle


@pytest.fixture
def cluster(tmp_path_factory):
    """The hosts head, one, two and spare. The test is skipped where they cannot be made."""
    if reason := obstacle():
        pytest.skip(reason)
    with Cluster(tmp_path_factory.mktemp("cluster"), "head", "one", "two", "spare") as made:
        yield made
