"""The warning that other files of the home hold messages which the store lacks."""

from dataclasses import dataclass

from hermes_tui.home.locate import Home
from hermes_tui.jobs.stray_history.proofs import compare_home
from hermes_tui.progress import Progress
from hermes_tui.store.health.problems import Problem
from hermes_tui.text import one_line
from hermes_tui.units import counted

_FILES_NAMED = 3
_REMEDY = "Run `hermes-tui import`, which leaves the files as they are."


@dataclass(frozen=True, kw_only=True)
class StrayHistory(Problem):
    """With its facts apart, for the first screen, which has only one line."""

    amount: str
    where: str


async def stray_history(home: Home, progress: Progress, *, afresh: bool) -> list[Problem]:
    compared = await compare_home(home, progress, afresh=afresh)
    files = {name: lacking for name, lacking in compared.stray.items() if any(lacking.values())}
    if not files:
        return []
    if len(files) == 1:
        ((name, lacking),) = files.items()
        amount, where = _amount(lacking), one_line(name)
        what = f"{where} holds {amount} that the store lacks."
        return [StrayHistory("stray_history", what, _REMEDY, amount=amount, where=where)]

    total: dict[str, int] = {}
    for lacking in files.values():
        for session_id, messages in lacking.items():  # two files can hold the same ones
            total[session_id] = max(total.get(session_id, 0), messages)
    largest = sorted(files, key=lambda name: -sum(files[name].values()))[:_FILES_NAMED]
    named = [f"{one_line(name)} ({_amount(files[name])})" for name in largest]
    if len(files) > len(named):
        named.append(f"and {len(files) - len(named):,} more")
    amount, where = _amount(total), counted(len(files), "file")
    what = f"{where} hold {amount} that the store lacks: {', '.join(named)}."
    return [StrayHistory("stray_history", what, _REMEDY, amount=amount, where=where)]


def _amount(lacking: dict[str, int]) -> str:
    return f"{counted(len(lacking), 'session')} with {counted(sum(lacking.values()), 'message')}"
