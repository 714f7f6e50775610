"""For tests that follow the manual."""

import re

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def scripts_of(page):
    return [text for language, text in FENCED.findall(page.read_text()) if language == "sh"]


def put_simulation(folder, command):
    (folder / "simulation").write_text(f"#!/bin/sh\nexec {command}\n")
    (folder / "simulation").chmod(0o755)
