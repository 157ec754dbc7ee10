"""Prune sessions now, in place."""

import asyncio
from dataclasses import dataclass
from functools import partial

from hermes_tui.context.entries import Describer, ShortForm
from hermes_tui.context.prune import REARM_KEY, Transcript
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, count, no_undo_flag, session_ids
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, name_or_count
from hermes_tui.jobs.engine.steps import EditMessages
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.pruning import stubbing
from hermes_tui.store.pruning.stubbing import PruneCounts, Stub
from hermes_tui.store.reading import conversation
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import transcript
from hermes_tui.store.tables.messages import Message, live_ids
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_bytes

_USAGE_ANCHOR = "_usage_anchor"  # the last real token count, which 0.21.5 would go on trusting
_UNDO_FILE_BYTES = 3072
_UNDO_BYTES_PER_STUB = 250


@dataclass(frozen=True)
class _SessionPrune:
    """What the job would do to one session. Without an edit it does nothing, for `why_not`."""

    label: str
    tokens_before: int
    why_not: str = ""
    edit: Edit | None = None
    row_ids: tuple[int, ...] = ()
    items: tuple[Item, ...] = ()
    tokens_saved: int = 0
    stub_bytes: int = 0
    transcript_bytes: int = 0  # afterwards


@dataclass(frozen=True)
class Prune(Job):
    """Replace a session's old tool results with stubs, in place.

    This shrinks the model's context, not the file. It runs now, whatever the trigger says.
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
        named = await inspection.store.find(self.names)
        in_use = await inspection.in_use()
        thresholds = Thresholds.from_config(
            await inspection.workspace.config(),
            min_result_chars=self.min_result_chars,
            min_reclaim_tokens=self.min_reclaim_tokens,
        )
        inspection.progress.begin("Reading the transcripts")
        skipped = []
        examined = []
        for session in named:
            reason = in_use.reason(session)
            if reason:
                skipped.append(Skip(session.id, reason))
            else:
                examined.append(await _examine(inspection.store, session, thresholds))

        if not examined:
            refusal = RefusedError(
                f"Session {skipped[0].session_id!r} is {skipped[0].reason}.",
                "Hermes would write the full results back from memory. "
                "Stop it, or wait for the session to end.",
            )
            return Proposal(
                "Nothing can be pruned now.",
                skipped=tuple(skipped),
                blockers=(refusal,),
                details=_details(examined),
            )
        if not any(prune.edit for prune in examined):
            summary = f"Nothing to prune: {examined[-1].why_not}."
            return Proposal(summary, skipped=tuple(skipped), details=_details(examined))
        warnings = []
        if not (await inspection.store.features()).has_display_index:
            warnings.append(
                "No Hermes since 0.21.5 has opened this store. "
                "Its history may show the full results last."
            )
        return self._proposal(examined, skipped, warnings)

    def _proposal(
        self, examined: list[_SessionPrune], skipped: list[Skip], warnings: list[str]
    ) -> Proposal:
        edits = tuple(prune.edit for prune in examined if prune.edit)
        items = tuple(item for prune in examined for item in prune.items)
        before = sum(prune.tokens_before for prune in examined)
        saved = sum(prune.tokens_saved for prune in examined)
        added = sum(prune.stub_bytes for prune in examined)
        written = added + sum(item.bytes for item in items)
        as_copies = sum(prune.transcript_bytes for prune in examined)
        undo_bytes = _UNDO_FILE_BYTES + _UNDO_BYTES_PER_STUB * len(items)
        return Proposal(
            f"Stubs replace {counted(len(items), 'tool result')}: the context goes from about "
            f"{before:,} to {before - saved:,} tokens, {saved:,} fewer.",
            f"Prune {name_or_count([prune.label for prune in examined if prune.edit])}?",
            steps=(EditMessages("Writing stubs", edits, len(items)),),
            report=partial(_report, tokens_before=before),
            rows=len(items),
            undo_bytes=0 if self.no_undo else undo_bytes,
            items=items,
            skipped=tuple(skipped),
            notes=(
                "This shrinks the model's context, not the file: "
                "each full result stays, archived and searchable.",
                f"It writes {format_bytes(written)} and adds {format_bytes(added)} to the store.",
            ),
            warnings=tuple(warnings),
            details=_details(examined) | {"in_place_bytes": added, "old_path_bytes": as_copies},
            counts=(PruneCounts(tokens_after=before),),
        )


def _details(examined: list[_SessionPrune]) -> dict[str, object]:
    before = sum(prune.tokens_before for prune in examined)
    return {
        "row_ids": [row_id for prune in examined for row_id in prune.row_ids],
        "tokens_before": before,
        "tokens_after": before - sum(prune.tokens_saved for prune in examined),
    }


async def _examine(store: Store, session: Session, thresholds: Thresholds) -> _SessionPrune:
    live, results = await _read_live(store, session.id, thresholds)
    prune = live.possible_prune()
    if prune is None:
        why_not = (
            f"no tool result before the last {thresholds.protect_last} messages is longer than "
            f"{thresholds.min_result_chars:,} characters"
        )
        return _SessionPrune(session.label, live.tokens, why_not)
    if not live.is_worthwhile(prune):
        why_not = (
            f"it would save {prune.saved:,} tokens, "
            f"under the minimum of {thresholds.min_reclaim_tokens:,}"
        )
        return _SessionPrune(session.label, live.tokens, why_not)

    stubs = []
    items = []
    for position, form in sorted(prune.forms.items()):
        stub = results[position]._replace(values=form.values)
        stubs.append(stub)
        items.append(Item(f"row {stub.row_id}", _preview(form), 1, live.entries[position].bytes))
    live.apply(prune)
    write = partial(
        stubbing.write_stubs,
        session_id=session.id,
        stubs=stubs,
        patch={REARM_KEY: prune.rearm, _USAGE_ANCHOR: None},
        tokens_saved=prune.saved,
    )
    return _SessionPrune(
        session.label,
        prune.before,
        edit=Edit(write, Guard((session.id,)), whole=True),
        row_ids=tuple(stub.row_id for stub in stubs),
        items=tuple(items),
        tokens_saved=prune.saved,
        stub_bytes=sum(form.bytes for form in prune.forms.values()),
        transcript_bytes=live.bytes,
    )


async def _read_live(
    store: Store, session_id: str, thresholds: Thresholds
) -> tuple[Transcript, dict[int, Stub]]:
    """The live transcript, and an empty `Stub` for each result that can shrink, by position."""
    live = Transcript(thresholds)
    describe = Describer()
    results = {}

    def add(page: list[Message]) -> None:
        for message in page:
            entry = describe(message)
            if entry.duplicate or entry.imageless:
                digest = stubbing.content_digest(message["content"])
                results[len(live.entries)] = Stub(message["_row_id"], digest, {})
            live.append(entry)

    async with store.connect() as db:
        async for page in conversation.pages(db, await db.run(live_ids, session_id)):
            await asyncio.to_thread(add, page)
    return live, results


def _report(outcome: Outcome, tokens_before: int) -> str:
    saved = tokens_before - outcome.counts(PruneCounts).tokens_after
    results = counted(outcome.rows, "tool result")
    return f"Pruned {results} in place: about {saved:,} fewer tokens in the context."


def _preview(form: ShortForm) -> str:
    content = form.values["content"]
    if isinstance(content, str):
        return one_line(content)
    return "(the same result without its images)"
