"""A short soak. `make soak` is the long one."""

import pytest

from cluster import obstacle
from soak import KINDS, endure, soak_job


@pytest.mark.parametrize("name", KINDS)
def test_random_kills_change_no_result(tmp_path, name):
    if KINDS[name].needs_hosts and obstacle():
        pytest.skip(obstacle())
    assert soak_job(tmp_path, KINDS[name], seed=list(KINDS).index(name), kills=12)["died"]


def test_recoveries_and_checkpoints_leak_nothing(tmp_path):
    endure(tmp_path, KINDS["files"], rounds=30)
