"""keel doctor."""

import json
import os
import re

import pytest

from harness import BUILD, KEEL, keel
from toolchain import HELLO, attempt, install_in, need, output

# Without these the doctor is much faster.
ABSENT = {"KEEL_CC": "false", "KEEL_UCX_LIBRARY": "/missing", "KEEL_OFI_LIBRARY": "/missing"}
NETWORKS = {"KEEL_UCX_LIBRARY": "", "KEEL_OFI_LIBRARY": ""}


def examine(folder, *words, status=0, prefix=(), command=KEEL, **variables):
    """The findings, by name."""
    done = attempt(*prefix, command, "doctor", "--json", *words, **{"TMPDIR": folder, **ABSENT, **variables})
    report = json.loads(done.stdout)
    assert done.returncode == status and report["can_run"] == (status == 0), done.stdout
    for check in report["checks"]:
        assert bool(check.get("remedy")) == (check["status"] != "ok")
        assert "the trial" not in check["finding"]
    return {check["name"]: check for check in report["checks"]}


def test_a_host_that_runs_these_tests_is_healthy(tmp_path):
    found = examine(tmp_path, KEEL_CC="cc", **NETWORKS)
    assert [found[name]["status"] for name in ("settings", "jobs", "images")] == ["ok"] * 3
    assert found["store"]["free_bytes"] > 0 and found["store"]["synced_bytes_per_second"] > 0
    assert not list(tmp_path.iterdir())
    need("c++")
    need(BUILD / "bin/keelfort")
    assert found["compilers"]["status"] == "ok"
    for name in ("transport ucx", "transport ofi"):
        if "built without" in found[name]["finding"]:
            pytest.skip(f"Keel was built without the {name}")
        assert re.match(r"\d+\.\d+", found[name]["version"])


def test_lacks_get_remedies_and_do_not_fail_it(tmp_path):
    line = ["prlimit", f"--fsize={1 << 30}", KEEL, "doctor"]
    said = output(*line, TMPDIR=tmp_path, KEEL_STOR="x", **ABSENT)
    for name in ("settings", "transport ucx", "transport ofi", "limits", "compilers"):
        assert re.search(rf"^lacking +{name} .*\n +remedy: ", said, re.MULTILINE), said
    assert "did you mean KEEL_STORE?" in said and "ulimit -f" in said and "\nJobs can run." in said


def test_system_calls_that_a_sandbox_refuses(tmp_path):
    refused = "process_vm_readv,madvise"
    trace = [need("strace"), "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", f"trace={refused}"]
    found = examine(tmp_path, prefix=[*trace, "-e", "inject=process_vm_readv,madvise:error=EPERM"])
    assert found["cross-memory attach"]["status"] == found["huge pages"]["status"] == "lacking"


def test_it_stays_on_this_host_whatever_the_settings(tmp_path):
    away = {"KEEL_HOSTS": "localhost,127.0.0.1", "KEEL_LAUNCHER": "false", "KEEL_STORE": tmp_path / "s"}
    slurm = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "not valid", "SLURM_TASKS_PER_NODE": "none"}
    trace = [need("strace"), "-f", "--seccomp-bpf", "-o", tmp_path / "trace", "-e", "trace=connect,bind"]
    assert examine(tmp_path, prefix=trace, **away, **slurm, **NETWORKS)["jobs"]["status"] == "ok"
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', (tmp_path / "trace").read_text())
    assert set(addresses) <= {"127.0.0.1", "::1"}
    assert not (tmp_path / "s").exists()


def test_it_fails_when_jobs_do(tmp_path):
    found = examine(tmp_path / "missing", status=1)
    assert found["jobs"]["status"] == "failed" and "--protect none" in found["jobs"]["remedy"]
    assert "missing" in found["store"]["finding"] and found["images"]["status"] == "lacking"
    assert examine(tmp_path / "missing", KEEL_PROTECT="none")["jobs"]["status"] == "ok"
    assert "KEEL_RANKS" in examine(tmp_path, status=1, KEEL_RANKS="many")["settings"]["finding"]


def test_it_fails_for_a_broken_installation(tmp_path):
    broken = install_in(tmp_path)
    (broken / "lib/libkeel.so").unlink()
    assert "libkeel.so" in examine(tmp_path, status=1, command=broken / "bin/keel")["jobs"]["finding"]


def check_program(folder, program, status):
    return examine(folder, program, status=status)["program"]


@pytest.mark.parametrize(
    ("compiler", "mpi", "status"),
    [
        ([BUILD / "bin/keelcc"], "Keel", 0),
        ([BUILD / "bin/keelcc", "--abi=standard"], "the standard binary interface", 0),
        (["mpicc.mpich"], "MPICH", 0),
        (["mpicc.mpich", "-shared", "-fPIC"], "MPICH", 0),
        (["mpicc.openmpi"], "Open MPI", 1),
    ],
)
def test_it_knows_what_a_program_was_built_for(tmp_path, compiler, mpi, status):
    output(need(compiler[0]), *compiler[1:], HELLO, cwd=tmp_path)
    found = check_program(tmp_path, tmp_path / "a.out", status)
    assert found["mpi"] == mpi and f"was built for {mpi}" in found["finding"]
    assert status or re.search(r"every name that it needs is there, [1-9]\d? of them", found["finding"])


def test_it_names_what_a_program_misses_without_running_it(tmp_path):
    """The program is built for an MPICH of the future, and for a library that has gone."""
    (tmp_path / "mpi.c").write_text("void MPI_Init(void) {} void MPI_Teleport(void) {}")
    (tmp_path / "main.c").write_text("""
        int creat(const char *, int); void MPI_Init(void), MPI_Teleport(void);
        __attribute__((constructor)) static void early(void) { creat(RAN, 0600); }
        int main(void) { MPI_Init(); MPI_Teleport(); }
    """)
    for name in ("libmpi.so.12", "libgone.so"):
        output("cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "mpi.c", "-o", name, cwd=tmp_path)
    flags = [f'-DRAN="{tmp_path}/ran"', "-Wl,--no-as-needed,-rpath,$ORIGIN"]
    output("cc", *flags, "main.c", "libmpi.so.12", "libgone.so", cwd=tmp_path)
    (tmp_path / "libgone.so").unlink()
    assert sorted(check_program(tmp_path, tmp_path / "a.out", 1)["missing"]) == ["MPI_Teleport", "libgone.so"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("program", "status", "said"),
    [
        ("true", 0, "loads no MPI"),
        (BUILD / "bin/keelcc", 0, "script"),
        ("./no\x1bsuch", 1, "no?such"),
        ("/", 1, "/"),
    ],
)
def test_what_is_no_mpi_program(tmp_path, program, status, said):
    assert said in check_program(tmp_path, program, status)["finding"]


def test_a_static_program(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    output("cc", "-static", "a.c", cwd=tmp_path)
    done = keel("doctor", "a.out", status=1, cwd=tmp_path, env={**os.environ, **ABSENT})
    assert "linked statically" in done.stdout and "Jobs cannot run" in done.stdout
