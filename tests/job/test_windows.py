"""One-sided communication."""

import pytest

from harness import program, run


@pytest.mark.parametrize(("abi", "ranks"), [("mpich", 2), ("mpich", 6), ("standard", 4)])
def test_scenarios_pass(tmp_path, abi, ranks):
    assert "scenarios passed" in run(tmp_path, "-n", ranks, program("window", abi)).stdout


def test_origins_and_targets_killed_inside_epochs_replay(tmp_path):
    result = run(tmp_path, "-n", 4, program("window"), "crash")
    assert result.stdout.count("scenarios passed") == 1
    assert len(result.named("died")) == len(list(tmp_path.glob("crash-*")))
    result.assert_replayed(0, 1)


@pytest.mark.parametrize("interval", ["10ms", "1h"])
def test_a_death_beside_a_shared_window_is_a_rollback(tmp_path, interval):
    words = ["-n", 4, "--checkpoint-every", interval, program("window"), "crash"]
    result = run(tmp_path, *words, env={"CRASH_WHILE_SHARING": "1"})
    assert result.stdout.count("scenarios passed") == 1
    assert "it shares memory with other ranks" in result.stderr
    assert result.named("rollback")
    assert result.finished["replay_cover"] < 1
