"""The groups and collectives of keel.h."""

import pytest

from harness import program, run

GROUPS = program("native_groups")
ALLTOALL, ALLREDUCE, ALLGATHER, REDUCE, SCATTER, GATHER = 2, 3, 4, 6, 7, 8  # as in tests/groups/model.h


@pytest.mark.parametrize("ranks", [1, 2, 4, 7, 12])
def test_collectives_agree_with_the_model(tmp_path, ranks):
    run(tmp_path, "-n", ranks, GROUPS).assert_replayed()


def test_errors_twins_and_finalisation(tmp_path):
    run(tmp_path, "-n", 3, GROUPS, "edges").assert_replayed()


@pytest.mark.parametrize(
    ("kind", "victim"), [(ALLTOALL, 3), (ALLGATHER, 1), (REDUCE, 0), (SCATTER, 4), (GATHER, 2)]
)
def test_a_death_within_a_collective_is_replayed(tmp_path, kind, victim):
    run(tmp_path, "-n", 5, GROUPS, kind, victim, tmp_path / "died").assert_replayed(victim)


def test_a_death_is_replayed_with_aggregators(tmp_path):
    result = run(tmp_path, "-n", 4, "--aggregators=localhost", GROUPS, ALLREDUCE, 2, tmp_path / "died")
    result.assert_replayed(2)
    assert result.finished["offloaded"] == 4 * 3 * 2 * 4  # ranks, rounds, groups, kinds
