"""The command `growth`."""

from datetime import date
from typing import Any

import click

from hermes_tui.cli.invocation import despite_damage, json_option
from hermes_tui.cli.output import JsonArray, paragraph, say, table, wait_for
from hermes_tui.diagnosis.exploring import ESTIMATE, Labels, Measure, cached_share
from hermes_tui.errors import InputError
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.cells import NO_DAY, day_of
from hermes_tui.store.sizes.grouping import By, Group, Grouping, Scope
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.units import parse_time

_PLAIN_GROUPS = 30


@click.command()
@click.option(
    "--by",
    type=click.Choice([by.value for by in By]),
    help="What to group by. The default is day, or session with --day, or tool with --session.",
)
@click.option("--day", metavar="DATE", help="Only this local date, such as 2026-12-08.")
@click.option("--since", metavar="AGE|DATE", help="Only from that day on, such as 7d.")
@click.option("--session", "session_name", metavar="ID", help="Only this session.")
@click.option(
    "--sort",
    type=click.Choice([measure.value for measure in Measure]),
    help="The largest of this first. Days are in order unless it is given.",
)
@json_option
def growth(
    by: str | None,
    day: str | None,
    since: str | None,
    session_name: str | None,
    sort: str | None,
    as_json: bool,
) -> None:
    """Show the bytes, tokens and cost of each day, session, tool or model.

    Bytes are those of the rows, without their indexes. The groups always sum to the total.
    """
    scope = _days_chosen(day, since)
    group_by = By.DAY
    if by:
        group_by = By(by)
    elif session_name is not None:
        group_by = By.TOOL
    elif day:
        group_by = By.SESSION

    def read(store: Store) -> tuple[list[Group], Labels]:
        survey = Survey(store)
        return wait_for(_read_groups(survey, group_by, scope, session_name), survey.progress)

    groups, labels = despite_damage(read)
    is_by_date = group_by is By.DAY and not sort
    if is_by_date:
        groups.sort(key=lambda group: int(group.key or 0))
    else:
        groups.sort(key=Measure(sort or Measure.BYTES).rank, reverse=True)

    if as_json:
        array = JsonArray()
        array.extend(_entry(group_by, group, labels) for group in groups)
        array.close()
    else:
        _show(group_by, groups, labels, is_by_date=is_by_date)


def _days_chosen(day: str | None, since: str | None) -> Scope:
    scope = Scope()
    if day is not None:
        try:
            ordinal = date.fromisoformat(day).toordinal()
        except ValueError:
            message = f"{day!r} is not a date such as 2026-12-08."
            raise click.BadParameter(message, param_hint="--day") from None
        scope = scope.within(range(ordinal, ordinal + 1))
    if since is not None:
        try:
            first = day_of(parse_time(since))
        except InputError as error:
            raise click.BadParameter(str(error), param_hint="--since") from None
        scope = scope.within(range(first, date.max.toordinal()))
    return scope


async def _read_groups(
    survey: Survey, by: By, scope: Scope, session_name: str | None
) -> tuple[list[Group], Labels]:
    if session_name is not None:
        (session,) = await survey.store.find([session_name])
        scope = scope.narrowed(By.SESSION, session.id)
    sessions = await survey.run_and_list()
    grouping = await Grouping.of(survey, sessions)
    return grouping.groups(by, scope), Labels(sessions)


def _key_text(group: Group) -> str | None:
    if not isinstance(group.key, int):
        return group.key
    if group.key == NO_DAY:
        return None
    return date.fromordinal(group.key).isoformat()


def _entry(by: By, group: Group, labels: Labels) -> dict[str, Any]:
    return {
        "key": _key_text(group),
        "label": labels.of(by, group.key),
        "bytes": group.usage.bytes,
        "usage": group.usage.as_json(),
        "tokens": group.spent.tokens,
        "cached_tokens": group.spent.cached_tokens,
        "cost": group.spent.dollars,
        "unpriced_tokens": group.spent.unpriced_tokens,
        "estimated": group.is_estimate,
    }


def _show(by: By, groups: list[Group], labels: Labels, *, is_by_date: bool) -> None:
    if not groups:
        say("Nothing was written then.")
        return
    shown = groups[-_PLAIN_GROUPS:] if is_by_date else groups[:_PLAIN_GROUPS]
    rows = []
    for group in shown:
        rows.append(_cells(group, _plain_label(by, group, labels)))

    left_out = len(groups) - len(shown)
    if left_out and is_by_date:
        rows.insert(0, _cells(Group.summed(None, groups[:left_out]), f"{left_out:,} earlier"))
    elif left_out:
        rows.append(_cells(Group.summed(None, groups[len(shown) :]), f"{left_out:,} more"))
    total = Group.summed(None, groups)
    headings = ("Bytes", "Copies", "Tokens", "Cached", "Cost", by.title())
    rows.append(_cells(total._replace(is_estimate=False), "Total"))
    filled = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    lines = [[row[at] for at in filled] for row in (headings, *rows)]
    table(lines, ">" * (len(filled) - 1) + "<")

    heaviest = max(groups, key=Measure.BYTES.rank)
    day = _key_text(heaviest)
    if is_by_date and len(groups) > 1 and day and heaviest.usage.bytes:  # it may be an earlier one
        size = Measure.BYTES.figure(heaviest)
        paragraph(f"The heaviest day added {size}. `--day {day}` lists its sessions.")
    if total.is_estimate:
        paragraph(ESTIMATE)
    if total.spent.unpriced_tokens:
        paragraph("? is a cost that Hermes has no price for.")


def _plain_label(by: By, group: Group, labels: Labels) -> str:
    """With the key that --day or --session takes."""
    label = labels.of(by, group.key)
    if isinstance(group.key, int) and group.key != NO_DAY:
        return f"{date.fromordinal(group.key):%Y-%m-%d %a}"
    if by is By.SESSION:
        return f"{group.key} · {label}"
    return label


def _cells(group: Group, label: str) -> tuple[str, ...]:
    copies = group.usage.redundant.bytes
    has_spent = any(group.spent)
    return (
        Measure.BYTES.figure(group),
        f"{copies / group.usage.bytes:.0%}" if copies else "",
        Measure.TOKENS.figure(group) if has_spent else "",
        cached_share(group.spent),
        Measure.COST.figure(group) if has_spent else "",
        label,
    )
