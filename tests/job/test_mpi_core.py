"""Point-to-point, requests, communicators, caching, errors, and the beginning and end of MPI."""

import pytest

from harness import program, run

FAMILIES = ["p2p", "requests", "communicators", "caching", "matching"]


@pytest.mark.parametrize("abi", ["mpich", "standard"])
@pytest.mark.parametrize("name", [*FAMILIES, "bad_arguments", "threads"])
def test_scenarios_pass(tmp_path, name, abi):
    assert "scenarios passed" in run(tmp_path, "-n", 4, program(name, abi)).stdout


def test_communicators_of_a_size_that_is_no_power_of_two(tmp_path):
    assert "scenarios passed" in run(tmp_path, "-n", 10, program("communicators")).stdout


@pytest.mark.parametrize("name", FAMILIES)
def test_ranks_killed_in_the_middle_replay(tmp_path, name):
    result = run(tmp_path, "-n", 4, program(name), "crash")
    assert result.stdout.count("scenarios passed") == 1
    assert len(result.named("died")) == len(list(tmp_path.glob("crash-*")))
    result.assert_replayed(0, 1)


def test_ranks_killed_among_threads_recover(tmp_path):
    result = run(tmp_path, "-n", 2, program("threads"), "crash")
    assert result.stdout.count("scenarios passed") == 1
    assert result.named("died")


def test_asking_for_threads_costs_no_cover(tmp_path):
    assert run(tmp_path, "-n", 2, program("caching")).finished["replay_cover"] == 1


@pytest.mark.parametrize(
    ("way", "output"),
    [
        ("callbacks", "second\nfirst\n"),
        ("drain", "got 7\ngot 7\n"),
        ("sessions", "2 in a session\n2 in a session\n"),
    ],
)
def test_orderly_ends(tmp_path, way, output):
    assert run(tmp_path, "-n", 2, program("lifetime"), way).stdout == output


def test_message_beyond_two_gib(tmp_path):
    result = run(tmp_path, "-n", 2, "--protect", "none", program("lifetime"), "large")
    assert result.stdout == f"got 7 in {2**31 + 2**20} bytes\n"


@pytest.mark.parametrize(
    ("way", "status", "message"),
    [
        ("early", 1, "MPI_Comm_rank: called before MPI_Init"),
        ("late", 1, "MPI_Barrier: called after MPI_Finalize"),
        ("fatal", 1, "MPI_Send: dest is 5, which is not a rank in a group of 2 (MPI_ERR_RANK)"),
        ("abort42", 42, "called MPI_Abort with error code 42"),
        ("abort256", 1, "called MPI_Abort with error code 256"),
    ],
)
def test_errors_end_the_job_with_their_cause(tmp_path, way, status, message):
    result = run(tmp_path, "-n", 2, program("lifetime"), way, status=status)
    assert message in result.stderr
    assert not result.named("rollback")


def test_a_replay_sees_as_much_free_space_as_the_first_run(tmp_path):
    run(tmp_path, "-n", 2, program("free_space"), "crash").assert_replayed(0, 1)
