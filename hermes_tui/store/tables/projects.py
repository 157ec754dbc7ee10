"""A project is the folder that a session worked in: its git repository, if it had one."""

import os
from collections.abc import Callable
from pathlib import PureWindowsPath

from hermes_tui.store.hermes.features import Features
from hermes_tui.text import one_line


def project_of(features: Features) -> str:
    """SQL for the folder of the session `s`, or an empty text."""
    repository = features.session_column("git_repo_root")
    working_folder = features.session_column("cwd")
    return f"CAST(coalesce(nullif({repository}, ''), {working_folder}, '') AS TEXT)"


def project_name(folder: str) -> str:
    """The last part of the folder's path."""
    # A Windows path splits at both kinds of slash, and the store may come from another system.
    return one_line(PureWindowsPath(folder).name or folder)


def project_test(typed: str) -> Callable[[str], bool]:
    """A name matches the projects of that name. A path matches those in or under that folder."""
    is_path = typed in (".", "..", "~") or "/" in typed or "\\" in typed
    if not is_path:
        return lambda folder: project_name(folder).casefold() == typed.casefold()

    # The path is tried as typed too, for a store from another system.
    here = os.path.abspath(os.path.expanduser(typed))  # noqa: PTH100, PTH111 (these never raise)
    wanted = (PureWindowsPath(here), PureWindowsPath(typed))

    def is_under(folder: str) -> bool:
        path = PureWindowsPath(folder)
        return bool(folder) and any(path.is_relative_to(top) for top in wanted if top.parts)

    return is_under
