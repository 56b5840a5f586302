"""The author and addresses that the plugin repository asks for. None is ever made up."""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_KEYS = ("author", "email", "repository", "tracker", "homepage")
#: Any user name or token in a remote's address is left out.
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?|[^@/]+@)([\w.-]+\.\w+)(?::\d+/|[:/])(.+?)(?:\.git)?/?"
)


def from_options(arguments: Sequence[str], clone: Path) -> dict[str, str]:
    """What the options leave out follows from the repository, and that from the git remote."""
    parser = argparse.ArgumentParser(prog="build.py zip")
    for key in _KEYS:
        parser.add_argument(f"--{key}")
    given = {key: value for key, value in vars(parser.parse_args(arguments)).items() if value}
    if page := given.get("repository") or _remote_page(clone):
        tracker = f"{page.rstrip('/')}/issues"
        given = {"repository": page, "tracker": tracker, "homepage": page} | given
    if missing := [f"--{key}" for key in _KEYS if key not in given]:
        print(
            f"Warning: the ZIP installs, but plugins.qgis.org also needs {', '.join(missing)}.",
            file=sys.stderr,
        )
    return given


def _remote_page(clone: Path) -> str | None:
    if not shutil.which("git"):
        return None
    asked = ["git", "-C", str(clone), "remote", "get-url", "origin"]
    match = _REMOTE.fullmatch(subprocess.run(asked, capture_output=True, text=True).stdout.strip())
    return f"https://{match[1]}/{match[2]}" if match else None
