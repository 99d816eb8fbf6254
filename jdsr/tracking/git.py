"""The state of the project's git repository."""

import shutil
import subprocess
from typing import NamedTuple


class GitState(NamedTuple):
    commit: str
    dirty: bool  # some file differs from the commit, or is new and not ignored


def git_state() -> GitState | None:
    """None outside a repository and before its first commit."""
    if not (commit := _git("rev-parse", "--verify", "HEAD")):
        return None
    # The pipeline rewrites dvc.lock as it runs, which says nothing about its inputs.
    changes = _git("--no-optional-locks", "status", "--porcelain", "--", ".", ":!dvc.lock")
    return GitState(commit, changes != "")


def _git(*arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    return None if done.returncode else done.stdout.strip()
