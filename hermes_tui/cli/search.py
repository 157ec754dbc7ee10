"""The search command."""

import sys
from contextlib import aclosing
from difflib import get_close_matches
from itertools import takewhile

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import all_profiles_option, in_each_profile, json_option
from hermes_tui.cli.output import JsonArray, paragraph, say, wait_for
from hermes_tui.cli.states import state_option
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading.query import Query
from hermes_tui.store.reading.search import TITLE, Hit, Reach, Search
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import sessions
from hermes_tui.text import clip, one_line
from hermes_tui.units import format_time, iso_time, parse_time

_PLAIN_HITS = 50
_MAY_BE_PARTIAL = (
    "This may be partial: the index leaves out reasoning and the end of long tool output. "
    "--scan reads every row."
)


class _SearchCommand(click.Command):
    """A word such as --force is searched for, unless it looks like one of our options mistyped."""

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        before_dashes = list(takewhile(lambda word: word != "--", args))
        rest = super().parse_args(ctx, args)
        words = ctx.params.get("words") or ()
        options = [name for parameter in self.get_params(ctx) for name in parameter.opts]
        for word in words:
            if len(words) == 1 or word not in before_dashes or not word.startswith("--"):
                continue
            name = word.partition("=")[0]
            meant = get_close_matches(name, options, n=1, cutoff=0.82)
            if meant:
                advice = f"Did you mean {meant[0]}? To search for it, put -- before the query."
                raise click.UsageError(f"No such option {one_line(name)}. {advice}", ctx)
        return rest


class _Printer:
    def __init__(self, limit: int, *, as_json: bool, names_profile: bool) -> None:
        self.count = 0
        self.has_more = False
        self._limit = limit
        self._array = JsonArray() if as_json else None
        self._names_profile = names_profile
        self._printed: set[tuple[str, str, str, int | None]] = set()

    def print(self, profile: str, hits: list[Hit], labels: dict[str, str]) -> None:
        for hit in hits:
            # After meeting damage, the search starts again on what can still be read.
            key = (profile, hit.session_id, hit.role, hit.row_id)
            if key in self._printed:
                continue
            if self.count == self._limit:
                self.has_more = True
                return
            self._printed.add(key)
            self.count += 1
            if self._array is None:
                self._print_plain(profile, hit, labels.get(hit.session_id, ""))
            else:
                self._array.extend([_as_json(profile, hit)])

    def _print_plain(self, profile: str, hit: Hit, label: str) -> None:
        place = f"row {hit.row_id}  {hit.state.word} {hit.role}"
        if hit.role == TITLE:
            place = "its title"
        parts = [format_time(hit.time), clip(label, 40), one_line(hit.session_id), place]
        if self._names_profile:
            parts.insert(1, profile)
        say("  ".join(parts))
        say(f"    {hit.snippet}")

    def close(self) -> None:
        if self._array is not None:
            self._array.close()


def _as_json(profile: str, hit: Hit) -> dict[str, object]:
    return {
        "session_id": hit.session_id,
        "row_id": hit.row_id,
        "state": hit.state.label,
        "role": hit.role,
        "snippet": hit.snippet,
        "time": iso_time(hit.time),
        "profile": profile,
    }


@click.command(cls=_SearchCommand)
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option(
    "--session", metavar="ID", shell_complete=complete.session_ids, help="Only in this session."
)
@click.option("--project", metavar="NAME|PATH", help="Only in the sessions of this project.")
@click.option(
    "--role", type=click.Choice(["user", "assistant", "tool", "system"]), help="Only this role."
)
@state_option("Only this state; else live and archived.")
@click.option("--after", metavar="DATE", help="Only messages from then on: 2026-01-31, or 30d.")
@click.option("--before", metavar="DATE", help="Only messages before then.")
@click.option("--scan", is_flag=True, help="Read every row, to find what the index omits.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="At most N hits, 0 for all; 50 without --json.",
)
@all_profiles_option
@json_option
def search(
    words: tuple[str, ...],
    session: str | None,
    project: str | None,
    role: str | None,
    state: State | None,
    after: str | None,
    before: str | None,
    scan: bool,
    limit: int | None,
    all_profiles: bool,
    as_json: bool,
) -> None:
    """Find words in titles and messages, newest first. Quotes keep a phrase together."""
    if session and all_profiles:
        raise click.UsageError("An id belongs to one profile, so it cannot go with --all-profiles.")
    if limit is None and not as_json:
        limit = _PLAIN_HITS
    printer = _Printer(limit or sys.maxsize, as_json=as_json, names_profile=all_profiles)
    since = None if after is None else parse_time(after)
    until = None if before is None else parse_time(before)

    def search_profile(profile: str, store: Store) -> Search:
        session_id = wait_for(store.find([session]))[0].id if session else None
        query = Query(" ".join(words), session_id, role, state, since, until, project)
        finder = Search(query, Reach.ROWS if scan else Reach.INDEX)
        wait_for(_print_hits(profile, store, finder, printer), finder.progress)
        return finder

    searches = in_each_profile(search_profile, all_profiles=all_profiles)
    printer.close()
    notes = [finder.note for finder in searches if finder.note]
    if printer.has_more:
        notes.append(f"These are the first {printer.count:,}; --limit 0 shows all.")
    if not printer.count and not as_json:
        notes.append("Nothing found.")
    if not scan and not all(finder.is_complete for finder in searches):
        notes.append(_MAY_BE_PARTIAL)
    for note in dict.fromkeys(notes):
        paragraph(note, err=True)


async def _print_hits(profile: str, store: Store, finder: Search, printer: _Printer) -> None:
    async with store.connect() as db, aclosing(finder.hits(db)) as pages:
        async for hits in pages:
            owners = await db.run(sessions.by_id, list({hit.session_id for hit in hits}))
            printer.print(profile, hits, {owner.id: owner.label for owner in owners.values()})
            if printer.has_more:
                break
