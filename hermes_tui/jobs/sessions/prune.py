"""Prune sessions now, in place."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from hermes_tui.errors import RefusedError
from hermes_tui.home import settings as keys
from hermes_tui.home.config import Config
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, count, no_undo_flag, session_ids
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, name_or_count
from hermes_tui.jobs.engine.steps import EditMessages
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.prune.context import REARM_KEY, Context, Settings
from hermes_tui.prune.entries import Describer, Form
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.pruning import stubbing
from hermes_tui.store.pruning.stubbing import PruneCounts
from hermes_tui.store.reading import conversation
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import transcript
from hermes_tui.store.tables.messages import Message, live_ids
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_bytes

_USAGE_ANCHOR = "_usage_anchor"  # the last real token count, which 0.21.5 would go on trusting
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
        name: (
            config.get(key) if tried.get(name) is None else keys.as_hermes_reads(key, tried[name])
        ).value
        for name, key in _THRESHOLDS.items()
    }
    return Settings(**values)


@dataclass(frozen=True)
class Prune(Job):
    """Replace a session's old tool results with stubs, in place.

    This shrinks the model's context, not the file. It runs now, whatever the trigger and the rearm mark say.
    """

    name = "prune"
    title = "Prune"
    undo_handlers = {stubbing.STUB: stubbing.restore_stub, stubbing.REARM: stubbing.restore_rearm}

    names: tuple[str, ...] = session_ids(required=True)
    min_result_chars: int | None = count("Prune results longer than this.")
    min_reclaim_tokens: int | None = count("Do nothing unless this many tokens are saved.")
    no_undo: bool = no_undo_flag()

    async def propose(self, inspection: Inspection) -> Proposal:
        await inspection.store.read(transcript.require_states)
        named, in_use = await inspection.store.find(self.names), await inspection.in_use()
        tried = {
            "min_result_chars": self.min_result_chars,
            "min_reclaim_tokens": self.min_reclaim_tokens,
        }
        settings = prune_settings(await inspection.workspace.config(), **tried)
        skipped = tuple(
            Skip(session.id, reason) for session in named if (reason := in_use.reason(session))
        )
        inspection.progress.begin("Reading the transcripts")
        edits, labels, items, row_ids = [], [], [], []
        before = saved = added = old_path = 0
        why_not = ""
        for session in (session for session in named if not in_use.reason(session)):
            context, marks = await _read(inspection.store, session.id, settings)
            before += context.tokens
            prune = context.possible()
            if not (prune and context.is_worthwhile(prune)):
                why_not = _why_not(prune.before - prune.after if prune else None, settings)
                continue
            stubs = []
            for at, form in sorted(prune.forms.items()):
                row_id, mark = marks[at]
                stubs.append(stubbing.Stub(row_id, mark, form.values))
                items.append(Item(f"row {row_id}", _preview(form), 1, context.entries[at].bytes))
                row_ids.append(row_id)
                added += form.bytes
            context.apply(prune)
            old_path += context.bytes
            saved += (tokens := prune.before - prune.after)
            patch = {REARM_KEY: prune.rearm, _USAGE_ANCHOR: None}
            write = partial(
                stubbing.write_stubs,
                session_id=session.id,
                stubs=stubs,
                patch=patch,
                tokens_saved=tokens,
            )
            edits.append(Edit(write, Guard((session.id,)), whole=True))
            labels.append(session.label)

        details = {"row_ids": row_ids, "tokens_before": before, "tokens_after": before - saved}
        if len(skipped) == len(named):
            refusal = RefusedError(
                f"Session {skipped[0].session_id!r} is {skipped[0].reason}.",
                "Hermes would write the full results back from memory. Stop it, or wait for the session to end.",
            )
            return Proposal(
                "Nothing can be pruned now.", skipped=skipped, blockers=(refusal,), details=details
            )
        if not items:
            return Proposal(f"Nothing to prune: {why_not}.", skipped=skipped, details=details)
        written = added + sum(item.bytes for item in items)
        too_old = "No Hermes since 0.21.5 has opened this store. Its history may show the full results last."
        return Proposal(
            f"{counted(len(items), 'tool result')} become stubs: the context goes from about {before:,} to "
            f"{before - saved:,} tokens, {saved:,} fewer.",
            f"Prune {name_or_count(labels)}?",
            steps=(EditMessages("Writing stubs", tuple(edits), len(items)),),
            report=partial(_report, tokens_before=before),
            rows=len(items),
            undo_bytes=0 if self.no_undo else 3072 + 250 * len(items),
            items=tuple(items),
            skipped=skipped,
            notes=(
                "This shrinks the model's context, not the file: each full result stays, archived and searchable.",
                f"In place it writes {format_bytes(written)} and adds {format_bytes(added)} to the store. "
                f"Hermes's own prune would store the conversation again, which adds {format_bytes(old_path)}.",
            ),
            warnings=() if (await inspection.store.features()).has_display_index else (too_old,),
            details=details | {"in_place_bytes": added, "old_path_bytes": old_path},
            counts=(PruneCounts(tokens_after=before),),
        )


async def _read(
    store: Store, session_id: str, settings: Settings
) -> tuple[Context, dict[int, tuple[int, str]]]:
    """The live transcript, and by position the row id and the mark of each result that a prune could shorten."""
    context, describe, marks = Context(settings), Describer(), {}

    def note(page: list[Message]) -> None:
        for message in page:
            entry = describe(message)
            if entry.duplicate or entry.imageless:
                marks[len(context.entries)] = (
                    message["_row_id"],
                    stubbing.content_mark(message["content"]),
                )
            context.append(entry)

    async with store.connect() as db:
        async for page in conversation.pages(db, await db.run(live_ids, session_id)):
            await asyncio.to_thread(note, page)
    return context, marks


def _report(outcome: Outcome, tokens_before: int) -> str:
    saved = tokens_before - outcome.counts(PruneCounts).tokens_after
    return f"Pruned {counted(outcome.rows, 'tool result')} in place: about {saved:,} fewer tokens in the context."


def _preview(form: Form) -> str:
    content = form.values["content"]
    return one_line(content) if isinstance(content, str) else "(the same result without its images)"


def _why_not(saved: int | None, settings: Settings) -> str:
    if saved is not None:
        return (
            f"it would save {saved:,} tokens, under the minimum of {settings.min_reclaim_tokens:,}"
        )
    return (
        f"no tool result before the last {settings.protect_last} messages is longer than "
        f"{settings.min_result_chars:,} characters"
    )
