"""keel report: the events that it draws on, its sums, and its page as Chromium lays it out."""

import html
import json
import os
import re
import resource
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from harness import Job, keel, program, run
from toolchain import need, output

HOSTILE = '</title></text></svg><script>alert(1)</script><img src=x>"&amp;é'
TRAFFIC = program("mpich_traffic")
MESSAGE_BYTES = 100000


def event(name, time, **details):
    return {"event": name, "time": time, **details}


def lines(events):
    return "".join(json.dumps(each) + "\n" for each in sorted(events, key=lambda each: each["time"]))


def report(text):
    return keel("report", "-", input=text).stdout


def words_of(page):
    return html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", page, flags=re.DOTALL))


def hard_life(ranks, name="node"):
    """100 s, with checkpoints of 1 s that end at 1, 21, 41 and 81; a replay at 30; a lost host at 50."""
    share = max(1, ranks // 10)
    lost = range(share, 2 * share)
    hosts = [f"{name}{rank // share}" for rank in range(ranks)]
    moved = [f"{name}-spare" if rank in lost else hosts[rank] for rank in range(ranks)]
    victim = ranks * 3 // 4
    ends = (1, 21, 41, 81)

    def fill(time):
        return (time - max(end for end in (0, 55, *ends) if end < time)) * 2**22

    return [
        event("job", 0, command=["./sim", name], ranks=ranks, aggregators=0, protect="replay"),
        *(event("started", 0, rank=rank, host=hosts[rank]) for rank in range(ranks)),
        *(
            event("log", t, bytes=fill(t), mean_bytes=fill(t) // 2, limit_bytes=2**27)
            for t in (*range(1, 51), *range(56, 101))
        ),
        *(event("checkpoint", end, number=n, bytes=2**30, seconds=1) for n, end in enumerate(ends, 1)),
        event("died", 30, rank=victim, cause=name),
        event("started", 31, rank=victim, host=hosts[victim]),
        event("recovered", 34, rank=victim, seconds=4),
        event("host_lost", 50, host=hosts[share], cause=name),
        *(event("died", 50, rank=rank, cause="its host was lost") for rank in lost),
        event("rollback", 50, rank=share, cause=name),
        event("moved", 51, **{"from": hosts[share], "to": moved[share]}),
        *(event("started", 55, rank=rank, host=moved[rank]) for rank in range(ranks)),
        event("cover_lost", 70, cause=name),
        event("cover_regained", 81),
        event(name, 90, cause=name),
        event(
            "traffic",
            100,
            flows=[[r, (r + hop) % ranks, 2**30 // hop**2 + r] for r in range(ranks) for hop in (1, 2, 16)],
        ),
        event("finished", 100, status=0, replay_cover=0.8, offloaded=0),
    ]


def test_the_sums():
    """Work at the failures: 28 s and 43 s. The second takes back the 9 s since the last checkpoint."""
    words = words_of(report(lines(hard_life(4))))
    assert "work 78.0 scheckpoints 4.00 srecovery 9.00 swork lost 9.00 s" in words
    assert "Protection cost 4.00 s, 4.0% of the run." in words
    assert "2 failures took 18.0 s, where starting again would have lost 71.0 s" in words
    assert "it saved 49.0 s" in words


def test_the_growth_of_logs_is_no_work_to_lose():
    events = [
        event("log", 4, growth_seconds=1),
        event("log", 8, growth_seconds=3),
        event("died", 10, rank=0),
        event("recovered", 11, rank=0),
        event("finished", 20),
    ]
    words = words_of(report(lines(events)))
    assert "Protection cost 3.00 s" in words
    assert "would have lost 7.00 s" in words


def test_a_file_that_is_cut_off_anywhere_gives_a_report():
    text = lines(hard_life(4))
    for size in (0, 9, *range(200, len(text), 397), len(text) - 2):
        page = report(text[:size])
        assert page.endswith("</html>\n")
        assert "before the job did" in page
        assert "could not be read" not in page
        assert not re.search(r"\b(nan|inf)\b", page)
        assert ("rank 3 died" in page) == ('"node"}\n{"event": "log", "time": 31' in text[:size])


def test_nonsense_among_events_is_passed_over():
    nonsense = [
        "not JSON",
        "[1]",
        '{"event": "died"}',
        '{"event": "died", "time": -1, "rank": 99999999999}',
        '{"event": "recovered", "time": 1e300, "rank": 1048575, "seconds": "long"}',
        '{"event": "checkpoint", "time": 2, "seconds": 1e308, "bytes": -4}',
        '{"event": "log", "time": 2, "bytes": 1e308, "growth_seconds": 1e308}',
        '{"event": "traffic", "time": 2, "flows": [[0], 7, [0, -1, 5], [0, 1, 1e308], [0, 1, 1e308]]}',
        '{"event": "job", "time": 2, "command": [1, null], "ranks": 0, "aggregators": 9}',
    ]
    page = report("\n".join(nonsense) + "\n")
    assert "3 lines of the file could not be read" in page
    assert not re.search(r"\b(nan|inf)\b", page)
    assert len(page) < 100000


def test_refusals_lose_nothing(tmp_path):
    events, page = tmp_path / "events", tmp_path / "page.html"
    events.write_text(lines(hard_life(4)))
    page.write_text("precious\n")
    assert "No such file" in keel("report", tmp_path / "missing", "-o", page, status=1).stderr
    assert "holds no events" in keel("report", page, "-o", events, status=1).stderr
    assert "would replace" in keel("report", events, "-o", events, status=2).stderr
    assert "No space" in keel("report", events, "-o", "/dev/full", status=1).stderr
    assert (page.read_text(), events.read_text()) == ("precious\n", lines(hard_life(4)))
    keel("report", events, "-o", page)
    assert page.read_text() == report(events.read_text())


def test_it_says_why_a_job_failed(tmp_path):
    words = words_of(report(lines(run(tmp_path, "-n", 1, "sh", "-c", "exit 3", status=3).events)))
    assert "Failedstatus 3" in words
    assert "errorrank 0exited with status 3" in words
    waits = [{"rank": rank, "call": "MPI_Recv", "for": "message", "detail": "tag 7"} for rank in range(6)]
    words = words_of(report(lines([event("deadlock", 1, waits=waits)])))
    assert "rank 2 waits in MPI_Recv (tag 7); rank 3 waits in MPI_Recv (tag 7); and 2 more" in words


def check_traffic(result, ranks=4):
    """Headers, answers and barriers add a little to what the program sent."""
    sent = Counter()
    for each in result.named("traffic"):
        for source, destination, size in each["flows"]:
            sent[source, destination] += size
    for rank in range(ranks):
        payload = 2 * (rank + 1) * MESSAGE_BYTES
        assert payload < sent.pop((rank, (rank + 1) % ranks)) < 1.02 * payload
        assert sent[rank, (rank + 2) % ranks] >= 2 * 64
    assert max(sent.values()) < 2000
    assert result.finished


@pytest.mark.parametrize("protect", ["replay", "checkpoint"])
def test_traffic_is_counted_once_across_a_recovery(tmp_path, protect):
    words = ("-n", 4, "--protect", protect, "--checkpoint-every=1h", TRAFFIC)
    with Job(tmp_path, *words, stdin=subprocess.PIPE) as job:
        job.wait_output("halfway")
        if protect == "checkpoint":
            job.checkpoint()
        job.kill(2)
        job.wait_event("started", rank=2, incarnation=2)
        job.process.stdin.close()
        result = job.finish()
    check_traffic(result)
    assert result.events[0]["command"] == [str(TRAFFIC)]
    if protect == "replay":
        fullest = result.named("log")[-1]
        assert fullest["rank"] == 3
        assert 8 * MESSAGE_BYTES < fullest["bytes"] < fullest["limit_bytes"]
    assert "Getting over 1 failure took" in report(lines(result.events))


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
def test_other_hosts_tell_their_traffic(tmp_path, tmp_path_factory):
    with (
        Cluster(tmp_path_factory.mktemp("cluster"), "one", "two") as cluster,
        cluster.job(tmp_path, "--hosts", "one:2,two:2", TRAFFIC) as job,
    ):
        check_traffic(job.finish())


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What report_probe.html says of several pages, all in one run of the browser."""
    browser = need("chromium")
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        pytest.skip("the browser does not start under ulimit -v")
    folder = tmp_path_factory.mktemp("browser")
    everyone = [[a, b, 64 + a * b] for a in range(250) for b in range(250)]
    stories = {
        "real": run(folder, "-n", 3, TRAFFIC, HOSTILE).events,
        "hostile": hard_life(4, HOSTILE),
        "dense": [*hard_life(250), event("traffic", 99, flows=everyone)],
        "empty": [],
        **{str(ranks): hard_life(ranks) for ranks in (4, 36, 250, 3000)},
    }
    reports = json.dumps({name: report(lines(events)) for name, events in stories.items()})
    probe = (Path(__file__).parent / "report_probe.html").read_text()
    (folder / "probe.html").write_text(probe.replace("REPORTS", reports.replace("<", "\\u003c")))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom" + (" no-sandbox" if os.geteuid() == 0 else "")
    shown = output(
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={folder}/profile",
        (folder / "probe.html").as_uri(),
    )
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.DOTALL)[1]))


def test_no_label_hides_another_and_the_page_stays_small(seen):
    assert {name: page["faults"] for name, page in seen.items() if page["faults"]} == {}
    for page in seen.values():
        assert page["width"] <= 1100
        assert page["height"] < 3000


@pytest.mark.parametrize("ranks", ["4", "250", "3000"])
def test_a_death_and_its_replay_can_be_seen_where_they_happened(seen, ranks):
    page = seen[ranks]
    assert len(page["charts"]) == 4
    chart, death, (replay,) = page["charts"][0], page["deaths"][0], page["replays"]
    assert min(death["height"], replay["width"]) > 10
    assert replay["height"] > 3.5
    assert death["top"] < replay["top"] + replay["height"] / 2 < death["bottom"]
    assert 0.25 < (death["right"] - chart["left"]) / chart["width"] < 0.35
    assert 0.65 < (death["top"] - chart["top"]) / chart["height"] < 0.8


@pytest.mark.parametrize("name", ["real", "hostile"])
def test_names_stay_text(seen, name):
    assert HOSTILE in seen[name]["text"]
    assert set(seen[name]["tags"]) <= set(seen["4"]["tags"])
    assert not {"script", "img", "link", "a"} & set(seen["4"]["tags"])
