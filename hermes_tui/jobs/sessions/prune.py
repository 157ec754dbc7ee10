"""Prune sessions now, in place."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hermes_tui.errors import RefusedError
from hermes_tui.home import settings as keys
from hermes_tui.home.config import Config
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Item, Options, Plan, Skip
from hermes_tui.prune.context import REARM_KEY, Context, Prune, Settings
from hermes_tui.prune.entries import Describer, Form
from hermes_tui.store.pruning import stubbing
from hermes_tui.store.reading import conversation
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions, transcript
from hermes_tui.store.tables.messages import Message, live_ids
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_bytes
from hermes_tui.workspace import Workspace

_THRESHOLDS = {
    "trigger": keys.TRIGGER,
    "min_result_chars": keys.MIN_RESULT_CHARS,
    "min_reclaim_tokens": keys.MIN_RECLAIM_TOKENS,
    "protect_last": keys.PROTECT_LAST,
    "protect_first": keys.PROTECT_FIRST,
}


def prune_settings(config: Config, **tried: int | None) -> Settings:
    """As configured, except for the values to try, which are read as Hermes would read them."""
    values: dict[str, Any] = {
        name: (config.get(key) if tried.get(name) is None else keys.as_hermes_reads(key, tried[name])).value
        for name, key in _THRESHOLDS.items()
    }
    return Settings(**values)


@dataclass(frozen=True)
class _Stub:
    row_id: int
    mark: str
    form: Form
    bytes: int  # of the full row


@dataclass(frozen=True)
class _Work:
    session: Session
    prune: Prune
    stubs: deque[_Stub]
    transcript_bytes: int  # after the prune, which is what the old path would insert


class PruneSessions(Job):
    name = "prune"
    title = "Prune"

    def __init__(
        self,
        workspace: Workspace,
        names: Sequence[str],
        options: Options | None = None,
        thresholds: Mapping[str, int | None] | None = None,
    ) -> None:
        super().__init__(workspace, options)
        self._names, self._thresholds = names, thresholds or {}
        self._work: list[_Work] = []

    async def _plan(self) -> Plan:
        await self.store.read(transcript.require_states)
        named = await self.store.find(self._names)
        settings = prune_settings(await self.workspace.config(), **self._thresholds)
        in_use = await self.store.read(self.in_use)
        skipped = [Skip(session.id, reason) for session in named if (reason := in_use.reason(session))]
        if len(skipped) == len(named):
            refusal = RefusedError(
                f"Session {skipped[0].session_id!r} is {skipped[0].reason}.",
                "Hermes would write the full results back from memory. Stop it, or wait for the session to end.",
            )
            details = {"row_ids": [], "tokens_before": 0, "tokens_after": 0}
            return Plan("Nothing can be pruned now.", skipped=tuple(skipped), blockers=(refusal,), details=details)

        self._work, before, why_not = [], 0, ""
        self.progress.begin("Reading the transcripts")
        for session in (session for session in named if not in_use.reason(session)):
            context, stubs = await self._read(session, settings)
            before += context.tokens
            prune = context.possible()
            if prune and context.is_worthwhile(prune):
                chosen = deque(replace(stubs[at], form=form) for at, form in sorted(prune.forms.items()))
                context.apply(prune)
                self._work.append(_Work(session, prune, chosen, context.bytes))
            else:
                why_not = _why_not(prune, settings)
        after = before - sum(work.prune.before - work.prune.after for work in self._work)
        all_stubs = [stub for work in self._work for stub in work.stubs]
        details = {"row_ids": [stub.row_id for stub in all_stubs], "tokens_before": before, "tokens_after": after}
        if not all_stubs:
            return Plan(f"Nothing to prune: {why_not}.", skipped=tuple(skipped), details=details)

        in_place = sum(stub.bytes + stub.form.bytes for stub in all_stubs)
        old_path = sum(work.transcript_bytes for work in self._work)
        target = f"“{self._work[0].session.label}”" if len(self._work) == 1 else counted(len(self._work), "session")
        return Plan(
            f"{counted(len(all_stubs), 'tool result')} become stubs: the context goes from about {before:,} to "
            f"{after:,} tokens, {before - after:,} fewer.",
            f"Prune {target}?",
            rows=len(all_stubs),
            undo_bytes=3072 + 250 * len(all_stubs) if self.options.undo else 0,
            items=tuple(Item(f"row {stub.row_id}", _preview(stub.form), 1, stub.bytes) for stub in all_stubs),
            skipped=tuple(skipped),
            notes=(
                "This shrinks the model's context, not the file: each full result stays, archived and searchable.",
                f"In place it writes {format_bytes(in_place)} and adds {format_bytes(_added(all_stubs))} to the store. "
                f"Hermes's old path would write and add {format_bytes(old_path)}.",
            ),
            warnings=await self._warnings(),
            details=details | {"in_place_bytes": _added(all_stubs), "old_path_bytes": old_path},
        )

    async def _warnings(self) -> tuple[str, ...]:
        if (await self.store.features()).has_display_index:
            return ()
        return ("No Hermes since 0.21.5 has opened this store. Its history may show the full results last.",)

    async def _read(self, session: Session, settings: Settings) -> tuple[Context, dict[int, _Stub]]:
        context, describe, stubs = Context(settings), Describer(), {}

        def note(page: list[Message]) -> None:
            for message in page:
                entry = describe(message)
                if form := entry.duplicate or entry.imageless:
                    mark = stubbing.content_mark(message["content"])
                    stubs[len(context.entries)] = _Stub(message["_row_id"], mark, form, entry.bytes)
                context.append(entry)

        async with self.store.connect() as db:
            async for page in conversation.pages(db, await db.run(live_ids, session.id)):
                await asyncio.to_thread(note, page)
        return context, stubs

    async def _run(self) -> None:
        async with self.writing() as db:
            self.progress.begin("Writing stubs", self._planned.rows)
            self.details |= {"row_ids": [], "tokens_after": self.details["tokens_before"]}
            for work in self._work:
                await self.repeat(db, partial(self._write_some, work=work))

    def _write_some(self, conn: Connection, work: _Work) -> bool:
        session_id, written = work.session.id, []
        with self.chunk(conn) as deadline:
            session = sessions.by_id(conn, [session_id]).get(session_id)
            if reason := self.in_use(conn).reason(session) if session else "it was deleted meanwhile":
                self.skipped.append(Skip(session_id, reason))
                return False
            while work.stubs and (self.alone or time.monotonic() < deadline):
                stub = work.stubs.popleft()
                stubbing.write_stub(conn, session_id, stub.row_id, stub.mark, stub.form.values, self.undo)
                written.append(stub.row_id)
                self.progress.done += 1
            if not work.stubs:
                stubbing.write_rearm(conn, session_id, {REARM_KEY: work.prune.rearm}, self.undo)
        self.rows += len(written)
        self.details["row_ids"] += written
        self.details["tokens_after"] -= 0 if work.stubs else work.prune.before - work.prune.after
        return bool(work.stubs)

    def _done(self) -> str:
        saved = self.details["tokens_before"] - self.details["tokens_after"]
        return f"Pruned {counted(self.rows, 'tool result')} in place: about {saved:,} fewer tokens in the context."


def _added(stubs: list[_Stub]) -> int:
    return sum(stub.form.bytes for stub in stubs)


def _preview(form: Form) -> str:
    content = form.values["content"]
    return one_line(content) if isinstance(content, str) else "(the same result without its images)"


def _why_not(prune: Prune | None, settings: Settings) -> str:
    if prune:
        saved = prune.before - prune.after
        return f"it would save {saved:,} tokens, under the minimum of {settings.min_reclaim_tokens:,}"
    return (
        f"no tool result before the last {settings.protect_last} messages is longer than "
        f"{settings.min_result_chars:,} characters"
    )
