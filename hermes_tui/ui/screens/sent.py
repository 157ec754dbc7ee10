"""The reader, on exactly the rows that one call to the model was sent."""

from collections.abc import Collection, Sequence

from hermes_tui.store.reading.outline import outline_of_rows
from hermes_tui.store.sqlite.database import Database
from hermes_tui.ui.screens.reader import ReaderScreen


class SentScreen(ReaderScreen):
    def __init__(
        self,
        session_id: str,
        caption: str,
        row_ids: Sequence[int],
        stub_ids: Collection[int],
        row_id: int | None = None,
    ) -> None:
        super().__init__(session_id, row_id=row_id)
        self._caption = caption
        self._row_ids = row_ids
        self._stub_ids = stub_ids

    @property
    def is_following(self) -> bool:
        return False

    def title_text(self) -> str:
        return self._caption

    async def show_messages(self, db: Database) -> None:
        await self.present(await db.run(outline_of_rows, self._row_ids, self._stub_ids))
