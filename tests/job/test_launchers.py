"""Starting jobs on several hosts: by a launcher, by ssh and in Slurm, and how that fails."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import TOOLS, tool
from harness import BUILD, KEEL, ROOT, Job, keel, wait_until
from manual import put_simulation, scripts_of
from steering import assert_right, open_gate, ring, wait_at

AWKWARD = ["two  words", "", "it's", '"quoted"', "$HOME `id` \\", "line\nbreak", "*"]
REPORT = (
    "import json, os, sys; "
    "print(json.dumps([os.uname().nodename, os.getcwd(), os.environ['AWKWARD'], "
    "os.environ['MPI_LOCALRANKID'], *sys.argv[1:]]))"
)

SLURM = """ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=one,two,spare CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def serve(cluster, host, *words):
    """Starts a daemon, which ends with its host."""
    with (cluster.folder / "daemons.log").open("ab") as log:
        line = [*cluster.enter(host), "setsid", "--fork", *map(str, words)]
        subprocess.run(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)


def assert_arrives_as_given(start, tmp_path):
    folder = tmp_path / 'a folder\'s "name"'
    folder.mkdir()
    with start(folder, sys.executable, "-c", REPORT, *AWKWARD, env={"AWKWARD": "|".join(AWKWARD)}) as job:
        reports = sorted(json.loads(line) for line in job.finish().stdout.splitlines())
    assert reports == [
        [host, str(folder), "|".join(AWKWARD), local, *AWKWARD] for host in ("one", "two") for local in "01"
    ]


def assert_replays(job, tmp_path):
    wait_at(job, tmp_path, 5, 0)
    job.kill(2)
    job.wait_event("recovered")
    open_gate(tmp_path, 5)
    result = job.finish()
    result.assert_replayed(2)
    assert_right(result.stdout, ranks=4)


def test_launcher_and_host_file(cluster, tmp_path):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbf# mine\r\none slots=2\r\n\r\n\ttwo\r\ntwo:1 # again\r\n")

    def start(folder, *words, **options):
        return cluster.job(folder, "--hostfile", tmp_path / "hosts", *words, **options)

    assert_arrives_as_given(start, tmp_path)


@pytest.mark.skipif(not (tool("sshd") and tool("ssh")), reason="needs openssh-server and openssh-client")
def test_real_ssh(cluster, tmp_path):
    key = cluster.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for host in ("one", "two"):
        cluster.run(host, "sh", "-ec", "mount -t tmpfs run /run; mkdir /run/sshd")
        options = [
            f"AuthorizedKeysFile={key}.pub",
            "StrictModes=no",
            f"ListenAddress={cluster.address(host)}",
        ]
        serve(
            cluster, host, tool("sshd"), "-De", "-f/dev/null", "-h", key, *(f"-o{text}" for text in options)
        )
        wait_until(lambda host=host: cluster.run(host, "ss", "-Hltn").stdout, "sshd")
    # Keel's own choice of launcher, with this test's keys in place of the user's.
    public = Path(f"{key}.pub").read_text()
    (cluster.folder / "known").write_text(f"one,two {public}")
    (cluster.folder / "config").write_text(f"IdentityFile {key}\nUserKnownHostsFile {cluster.folder}/known\n")
    (cluster.folder / "ssh").write_text(f'#!/bin/sh\nexec {tool("ssh")} -F {cluster.folder}/config "$@"\n')
    (cluster.folder / "ssh").chmod(0o755)

    def start(folder, *words, hosts="one:2,two:2", env=None):
        plain = ("env", "-u", "KEEL_LAUNCHER", f"PATH={cluster.folder}:{os.environ['PATH']}")
        return cluster.job(folder, "--hosts", hosts, *words, env=env, through=plain)

    assert_arrives_as_given(start, tmp_path)
    with start(tmp_path, *ring("0:5:gate", ranks=4)) as job:
        assert_replays(job, tmp_path)
    for host, cause in [("spare", "Connection refused"), ("nowhere", "Could not resolve")]:
        with start(tmp_path, "true", hosts=f"one,{host}") as job:
            assert re.search(f"cannot start on host {host}: .*{cause}", job.finish(1).stderr)
    wait_until(lambda: len(cluster.processes("one")) == 1, "nothing but sshd")


@pytest.mark.skipif(
    not all(map(tool, ["slurmctld", "slurmd", "salloc", "munged"])),
    reason="needs slurmctld, slurmd, slurm-client and munge",
)
def test_slurm_allocation(cluster, tmp_path):
    folder = cluster.folder
    (folder / "slurm.conf").write_text(SLURM.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").write_bytes(os.urandom(64))
    slurm = ("env", "-u", "KEEL_LAUNCHER", f"SLURM_CONF={folder}/slurm.conf")
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    serve(cluster, "head", "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
    wait_until((folder / "munge.socket").exists, "munged")
    serve(cluster, "head", *slurm, "slurmctld", "-D")
    for host in ("one", "two", "spare"):
        serve(cluster, host, *slurm, "slurmd", "-D")
    idle = (*slurm, "sinfo", "--noheader", "--states=idle", "--format=%D %t")
    wait_until(lambda: cluster.run("head", *idle, status=None).stdout == "3 idle\n", "Slurm's nodes")
    allocation = (*slurm, "salloc", "--quiet", "--no-kill", "--nodes=3", "--ntasks-per-node=2")

    def start(folder, *words, **options):
        return cluster.job(folder, "--spare=spare", *words, through=allocation, **options)

    assert_arrives_as_given(start, tmp_path)
    with start(tmp_path, "--host-timeout=2s", *ring("0:5:gate", ranks=4)) as job:
        wait_at(job, tmp_path, 5, 0)
        victim = job.named("started", rank=3)[0]["host"]
        for pid in cluster.processes(victim):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/exe").samefile(KEEL):
                    os.kill(pid, signal.SIGKILL)
        job.wait_event("moved", to="spare")
        open_gate(tmp_path, 5)
        assert_right(job.finish().stdout, ranks=4)
    assert_batch_script_goes_on(cluster, slurm, tmp_path)


def assert_batch_script_goes_on(cluster, slurm, folder):
    """The manual's, submitted twice, with the signal that Slurm sends before the time limit."""
    (folder / "simulation.sh").write_text(scripts_of(ROOT / "docs/slurm.md")[0])
    put_simulation(folder, shlex.join(map(str, ring("0:7:gate")[2:])))
    pins = ("UCX_TLS=tcp,self", "UCX_NET_DEVICES=eth0", "FI_TCP_IFACE=eth0")
    there = (*slurm, "env", "-C", folder, f"PATH={KEEL.parent}:{TOOLS}", *pins)
    submit = (*there, "sbatch", "--parsable", "--output=said", "--open-mode=append", "simulation.sh")
    first = cluster.run("head", *submit).stdout.strip()
    wait_until((folder / "7.0").exists, "the gate")
    cluster.run("head", *slurm, "scancel", "--batch", "--signal=TERM", first)
    wait_until(lambda: "suspended with status 75" in (folder / "said").read_text(), "the suspension")
    open_gate(folder, 7)
    cluster.run("head", *submit)
    wait_until(lambda: "finished with status 0" in (folder / "said").read_text(), "the end")
    assert_right((folder / "said").read_text(), ranks=4)


def assert_refused(cluster, folder, host, cause, *words, status=1):
    with cluster.job(folder, "--hosts", f"one,{host}", *words) as job:
        result = job.finish(status)
    assert re.fullmatch(f"keel: cannot start on host {host}: .*{cause}.*\n", result.stderr), result.stderr
    assert not result.named("started")
    wait_until(lambda: not cluster.processes("one") + cluster.processes("two"), "the hosts to be idle")
    cluster.assert_idle()


def test_unknown_host(cluster, tmp_path):
    assert_refused(cluster, tmp_path, "nowhere", "cannot resolve nowhere", "true")


def test_host_that_cannot_call_back(cluster, tmp_path):
    cluster.run("two", "ip", "link", "set", "eth0", "down")
    assert_refused(cluster, tmp_path, "two", "cannot reach the coordinator", "true")


def test_host_without_keel(cluster, tmp_path):
    cluster.run("two", "mount", "-t", "tmpfs", "nothing", BUILD / "bin")
    assert_refused(cluster, tmp_path, "two", "is Keel installed there", "true")


def test_host_with_another_keel(cluster, tmp_path):
    other = Path(shutil.copy(KEEL, tmp_path / "other"))
    other.write_bytes(other.read_bytes() + b"newer")
    cluster.run("two", "mount", "--bind", other, KEEL)
    assert_refused(cluster, tmp_path, "two", "another version of Keel", "true")


def test_host_without_the_folder_or_the_program(cluster, tmp_path):
    (tmp_path / "inner").mkdir()
    shutil.copy("/bin/true", tmp_path / "program")
    cluster.run("two", "mount", "-t", "tmpfs", "nothing", tmp_path)
    assert_refused(cluster, tmp_path / "inner", "two", "cannot enter the job's working directory", "true")
    assert_refused(cluster, tmp_path, "two", "no such program", "./program", status=127)


def test_strangers_and_an_interruption_while_the_hosts_start(cluster, tmp_path):
    """The launcher waits for a file, so that the coordinator's ports stay open."""
    launcher = tmp_path / "slow"
    wait = f"until [ -e {shlex.quote(str(tmp_path))}/go ]; do sleep 0.01; done"
    launcher.write_text(f'#!/bin/sh\n{wait}\nexec {cluster.launcher} "$@"\n')
    launcher.chmod(0o755)
    words = ("--hosts=one:2,two:2", "--launcher", launcher, *ring(ranks=4))

    def ports():
        return re.findall(r"0\.0\.0\.0:(\d+)", cluster.run("head", "ss", "-Hltn").stdout)

    with cluster.job(tmp_path, *words) as job:
        job.wait_until(lambda: len(ports()) == 2, "the ports")
        job.process.send_signal(signal.SIGINT)
        job.finish(130)
    wait_until(lambda: not cluster.processes("head"), "the end of the launcher's sleep")
    cluster.assert_idle()
    with cluster.job(tmp_path, *words) as job:
        job.wait_until(lambda: len(ports()) == 2, "the ports")
        for port in ports():
            cluster.run("spare", "bash", "-c", f"head -c 999 /dev/urandom >/dev/tcp/head/{port}")
        (tmp_path / "go").touch()
        result = job.finish()
    assert_right(result.stdout, ranks=4)
    assert len(result.said) == 1


def test_job_on_one_host_opens_no_port(cluster, tmp_path):
    with cluster.job(tmp_path, "--hosts=head:3", *ring("0:5:gate")) as job:
        wait_at(job, tmp_path, 5, 0)
        assert not cluster.run("head", "ss", "-Hatun").stdout
        assert "on this host alone" in cluster.ask(job, "evacuate", "head", status=1).stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--hostfile hosts", "line 2"),
        ("--hosts localhost --hostfile hosts", "not by both"),
        ("--hosts localhost:0", "--hosts"),
        ("--spare localhost", "no host to start on"),
        ("--launcher false --interface lo --hosts 4", "not the number 4"),
        ("--launcher false --interface lo --spare 1", "--spare takes names"),
        ("--launcher false --interface lo --aggregators 1", "--aggregators takes names"),
        ("--transport pigeon", "auto|ucx|ofi"),
        ("--host-timeout 1ms", "at least 100 ms"),
    ],
)
def test_bad_options(tmp_path, words, complaint):
    (tmp_path / "hosts").write_text("localhost\nlocalhost slots=many\n")
    with Job(tmp_path, *words.split(), "true") as job:
        assert complaint in job.finish(2).stderr


def test_evacuate_needs_a_host():
    assert "no host was given" in keel("evacuate", status=2).stderr
