"""The manual's examples run, and its links, options and quotations are true.

Every block fenced as sh is run, each page's in one new folder, in which ./simulation is a short MPI program
and examples/ is the project's. An indented block needs what a test does not have, such as hosts, so only its
commands and options are checked.
"""

import os
import re
import signal
import subprocess

import pytest

from harness import BUILD, KEEL, PATIENCE_SECONDS, ROOT, SUSPENDED, keel, wait_until
from manual import FENCED, put_simulation, scripts_of
from steering import STEERED, STEPS, arrivals, assert_right, open_gate
from toolchain import attempt, output

DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]

SHORT = f"'{BUILD}/examples/heat' 64 200"
GATED = f"'{STEERED}' {STEPS} 64 0:5:gate"

# For a job in the background: it has begun by the end of a sleep, and lasts until it is resumed.
READER = """
sleep() { until [ -e 5.0 ]; do kill -0 $!; command sleep 0.02; done; }
keel() { [ "$1" != resume ] || touch 5.open; command keel "$@"; }
"""


def surroundings(folder):
    return {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "TMPDIR": str(folder)}


@pytest.mark.parametrize("page", [page for page in PAGES if scripts_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for script in scripts_of(page):
        in_background = "&\n" in script
        put_simulation(tmp_path, GATED if in_background else SHORT)
        whole = READER + script if in_background else script
        output("bash", "-eo", "pipefail", "-c", whole, cwd=tmp_path, **surroundings(tmp_path))


def test_the_batch_script_suspends_resumes_and_is_then_done(tmp_path):
    line = ["sh", "-c", scripts_of(ROOT / "docs/slurm.md")[0]]
    variables = {**surroundings(tmp_path), "KEEL_RANKS": "3"}
    put_simulation(tmp_path, GATED)
    options = {"cwd": tmp_path, "env": {**os.environ, **variables}, "text": True}
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **options) as first:
        try:
            wait_until(lambda: arrivals(tmp_path, 5, 0), "the gate")
            first.send_signal(signal.SIGTERM)
            before = first.communicate(timeout=PATIENCE_SECONDS)[0]
        finally:
            first.kill()
    assert first.returncode == SUSPENDED
    open_gate(tmp_path, 5)
    assert_right(before + output(*line, cwd=tmp_path, **variables))
    last = attempt(*line, cwd=tmp_path, **variables)
    assert last.returncode == 0 and "already finished" in last.stderr


def test_every_command_and_option_in_the_manual_exists():
    commands = re.findall(r"^  ([a-z]+)  ", keel("--help").stdout, re.MULTILINE)
    reference = (ROOT / "docs/reference.md").read_text()
    for page in PAGES:
        for command, rest in re.findall(r"(?:^    |`)keel ([a-z]+)([^`\n]*)", page.read_text(), re.MULTILINE):
            assert command in [*commands, "agent", "help"], f"{page.name}: keel {command}"
            own_words = re.split(r" \./| -- |#", rest)[0]
            for option in re.findall(r" (--[a-z-]+)", own_words):
                assert re.search(f"{option}[ `]", reference), f"{page.name}: keel {command} {option}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    prose = re.sub(r"^    .*|`[^`\n]*`", "", FENCED.sub("", page.read_text()), flags=re.MULTILINE)
    return [link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", prose) if "://" not in link]


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, _, anchor in links_of(page):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {path}#{anchor}"


def test_every_page_is_in_the_readme():
    linked = {ROOT / path for path, _, _ in links_of(ROOT / "README.md")}
    assert not set(DOCS) - linked, "add it to the table of pages"


def test_troubleshooting_quotes_what_keel_says():
    tables = re.findall(r"\| Keel says .*?\n\n", (ROOT / "docs/troubleshooting.md").read_text(), re.DOTALL)
    cells = re.findall(r"^\| (.*?) \|", "".join(tables), re.MULTILINE)
    quotes = re.findall(r"`(.*?)`", " ".join(cells))
    words = b"".join(
        path.read_bytes() for path in (KEEL, BUILD / "lib/libkeel.so", BUILD / "lib/keel/libkeel-audit.so")
    )
    assert quotes and not [quote for quote in quotes if quote.encode() not in words]
