"""On a nearly full disk: the steps that do fit, in order, with the bytes of each."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from hermes_tui.home.inventory import take_inventory
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.disk_space import Need
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.store.ours.undo_file import list_undo_files
from hermes_tui.units import counted, format_bytes


async def advice(inspection: Inspection, needs: Sequence[Need], size_after: int | None) -> str:
    """`size_after` is that of the store after the job's VACUUM, if it has one."""
    steps = [step async for step in _steps(inspection, needs, size_after)]
    if len(steps) == 1:
        return steps[0]
    numbered = [f"({number}) {step}" for number, step in enumerate(steps, 1)]
    return " ".join(["In this order:", *numbered])


async def _steps(
    inspection: Inspection, needs: Sequence[Need], size_after: int | None
) -> AsyncIterator[str]:
    home = inspection.home
    beside_store = next(
        (need for need in needs if disk_space.same_volume(need.folder, home.folder)), None
    )
    missing = beside_store.missing if beside_store else 0
    if missing:
        entries = await asyncio.to_thread(take_inventory, home)
        clutter = sum(file.bytes for entry in entries for file in entry.removed_by_default)
        if clutter:
            yield f"`files clean` needs no room, and frees {format_bytes(clutter)}."
            missing -= clutter
    undo_files = await asyncio.to_thread(list_undo_files, home.undo_folder, home.store)
    spare = [info.bytes for info in undo_files if info.is_spare]
    if missing > 0 and spare:
        yield (
            f"`undo --discard NAME` on {counted(len(spare), 'undo file')} "
            f"of jobs that lost nothing frees {format_bytes(sum(spare))}."
        )
        missing -= sum(spare)
    if size_after is None:
        yield _last_step(missing)
        return

    _, (temp_folder, copy) = disk_space.for_vacuum(
        home.store, size_after, inspection.permits.scratch
    )
    copies_on_volume = 2 if disk_space.same_volume(temp_folder, home.folder) else 1
    space = await inspection.space()
    reclaimed = (await space.estimate(reclaimed=space.survey.usages)).size_after
    if missing > 0 and space.survey.total().redundant.rows:
        saved = max(copy - disk_space.vacuum_copy(reclaimed), 0)
        yield (
            "`reclaim --no-vacuum` needs almost no room. Hermes then has free pages to "
            f"write to, and a VACUUM copies only {format_bytes(copy - saved)}."
        )
        copy, missing = copy - saved, missing - saved * copies_on_volume
    is_temp_short = any(need.missing for need in needs if need is not beside_store)
    if is_temp_short or (missing > 0 and copies_on_volume == 2):
        room = format_bytes(copy + disk_space.MARGIN)
        yield f"Pass --scratch DIR, with {room} free on another volume."
        missing -= copy * (copies_on_volume - 1)
    if missing > 0 and await inspection.is_incremental():
        yield (
            "Pass --no-vacuum: this store returns its pages a few at a time, "
            "which needs almost no room."
        )
    else:
        yield _last_step(missing)


def _last_step(missing: int) -> str:
    if missing > 0:
        return f"Free {format_bytes(missing)} more there, and run this again."
    return "Run this again."
