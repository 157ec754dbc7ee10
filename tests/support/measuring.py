"""Measure a store through the cache, or afresh, and compare all that was measured."""

from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.survey import Survey


async def survey(home, **options):
    """One that is made afresh leaves the cache as it is."""
    measured = Survey(Store(home.store, read_only=options.get("afresh", False)), **options)
    await measured.run()
    return measured


def figures(measured):
    records = measured.records
    return (
        measured.usages,
        measured.prompts,
        records.usage_by_day(),
        records.bytes_by_tool(),
        records.bytes_by_column(),
        records.text(),
        records.restamps(),
    )
