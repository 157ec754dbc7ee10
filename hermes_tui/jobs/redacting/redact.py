"""Redact: take a text out of the whole home, or one message's text out of its conversation."""

from dataclasses import asdict, dataclass
from functools import partial

from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.redacting.text import RedactCounts, propose_text
from hermes_tui.store.redacting import message
from hermes_tui.store.redacting.secret import Secret
from hermes_tui.store.tables import sessions
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_time


@dataclass(frozen=True)
class ReplaceMessage(Step):
    row_id: int

    async def run(self, writer: Writer) -> None:
        """It looks again, since Hermes may have copied the message after the preview."""
        writer.progress.begin("Redacting")
        stored = await writer.scan(partial(message.find_message, row_id=self.row_id))
        if not stored.copies:
            return
        involved = {copy.session_id for copy in stored.copies}
        guard = Guard(tuple(sorted(involved)))
        await writer.apply([Edit(partial(message.redact_message, message=stored), guard)])
        if not writer.outcome.rows:
            writer.outcome.leave_unfinished("Its session is in use.", "Stop Hermes, and try again.")


class ReplaceMessageOfOpenSession(ReplaceMessage):
    """A running Hermes has the conversation in memory, and would send the old text again."""

    needs_store_alone = True


@dataclass(frozen=True)
class Redact(Job):
    name = "redact"
    title = "Redact"
    may_need_store_alone = True
    undo_handlers = {message.KIND: message.restore}

    target: Secret | int  # a text, or the id of a row

    async def propose(self, inspection: Inspection) -> Proposal:
        if isinstance(self.target, Secret):
            return await propose_text(self.target, inspection)
        return await _propose_message(self.target, inspection)


async def _propose_message(row_id: int, inspection: Inspection) -> Proposal:
    async with inspection.store.connect() as db:
        stored = await message.find_message(db, row_id)
    details = asdict(RedactCounts())
    if not stored.copies:
        return Proposal("That message has been redacted already.", details=details)

    ids = list({copy.session_id for copy in stored.copies})
    involved = await inspection.store.read(sessions.by_id, ids)
    in_use = await inspection.in_use()
    step = ReplaceMessage(row_id)
    blockers = []
    for session in involved.values():
        reason = in_use.reason(session)
        if reason and inspection.alone:
            blockers.append(
                RefusedError(f"Session {session.id!r} is {reason}.", "Try again later.")
            )
        elif reason:
            step = ReplaceMessageOfOpenSession(row_id)
    items = []
    for session in involved.values():
        sizes = [copy.bytes for copy in stored.copies if copy.session_id == session.id]
        items.append(Item(session.id, one_line(session.id), len(sizes), sum(sizes)))
    rows = len(stored.copies)
    return Proposal(
        f"A marker will replace the {one_line(stored.role)} message of "
        f"{format_time(stored.time)}, in {counted(rows, 'row')}.",
        "Redact the message?",
        steps=(step,),
        report=_report,
        rows=rows,
        undo_bytes=4096 + max(copy.bytes for copy in stored.copies),
        items=tuple(items),
        warnings=("The undo file keeps the text. To remove a secret, redact the text itself.",),
        notes=("Its images, its reasoning and the arguments of its calls go too.",),
        blockers=tuple(blockers),
        details=details,
    )


def _report(outcome: Outcome) -> str:
    return f"Replaced the text of the message in {counted(outcome.rows, 'row')}."
