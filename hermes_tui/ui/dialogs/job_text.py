"""What the dialog of a job says: a short preview, the details behind it, and the receipt."""

from collections.abc import Sequence

from hermes_tui.errors import HermesTuiError
from hermes_tui.jobs.engine.reports import Plan, Receipt, skips_by_reason
from hermes_tui.store.changes.change import Skip
from hermes_tui.ui.advice import with_keys
from hermes_tui.ui.theme import Piece
from hermes_tui.units import counted

Fact = tuple[str, str]  # a label and its figure

# These matter only when they stand in the way, and then a blocker says so.
_BACKGROUND_FACTS = ("Disk needed", "In use")
_REASONS_SHOWN = 6


def preview(plan: Plan) -> list[Piece]:
    """One sentence and its figures, with whatever the user must know before saying yes."""
    proposal = plan.proposal
    facts = [fact for fact in plan.facts() if fact[0] not in _BACKGROUND_FACTS]
    if proposal.skipped:
        facts.append(("Skipped", counted(len(proposal.skipped), "session")))
    return _paragraphs(*_essentials(plan), _table(facts))


def preview_in_detail(plan: Plan) -> list[Piece]:
    proposal = plan.proposal
    facts = plan.facts() + _reasons(proposal.skipped)
    return _paragraphs(*_essentials(plan), _table(facts), _notes(proposal.notes))


def receipt(result: Receipt) -> list[Piece]:
    tone = "good" if result.finished else "warning"
    way_back = []
    if result.undo_name:
        way_back = [("To take it back, close this and press u.", "muted")]
    return _paragraphs(
        [(with_keys(result.summary), tone)],
        _table(result.facts() + _reasons(result.skipped)),
        _notes(result.notes),
        way_back,
    )


def failure(error: HermesTuiError) -> list[Piece]:
    return [(with_keys(error.message), "error"), (f" {with_keys(error.hint)}", "")]


def _essentials(plan: Plan) -> list[list[Piece]]:
    proposal = plan.proposal
    paragraphs = [failure(blocker) for blocker in proposal.blockers]
    paragraphs.append([(with_keys(proposal.summary), "")])
    for warning in proposal.warnings:
        paragraphs.append([(with_keys(warning), "warning")])
    return paragraphs


def _reasons(skipped: tuple[Skip, ...]) -> list[Fact]:
    reasons = skips_by_reason(skipped)
    if len(reasons) > _REASONS_SHOWN:
        reasons[_REASONS_SHOWN:] = [f"and {len(reasons) - _REASONS_SHOWN:,} more"]
    return [("Skipped", reason) for reason in reasons]


def _table(facts: Sequence[Fact]) -> list[Piece]:
    pieces: list[Piece] = []
    for label, figure in facts:
        if pieces:
            pieces.append(("\n", ""))
        pieces += [(f"{label:<12} ", "muted"), (with_keys(figure), "")]
    return pieces


def _notes(notes: Sequence[str]) -> list[Piece]:
    if not notes:
        return []
    return [(with_keys(" ".join(notes)), "muted")]


def _paragraphs(*paragraphs: list[Piece]) -> list[Piece]:
    pieces: list[Piece] = []
    for paragraph in paragraphs:
        if pieces and paragraph:
            pieces.append(("\n\n", ""))
        pieces += paragraph
    return pieces
