"""SessionDB, the face of the store.

Every start imports this module, so each method imports what only it needs.
"""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from hermes_tui import new_files
from hermes_tui.errors import RefusedError, StoreError
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.pruning.commit import PruneCommit
from hermes_tui.store.sqlite import vacuum, wal
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database, open_file, open_store
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session

if TYPE_CHECKING:
    from hermes_tui.store.slimming.slimmed_values import SlimmedValues

__all__ = ["PruneCommit", "SessionDB", "Store"]

HeldMessage = Mapping[str, Any]
P = ParamSpec("P")
T = TypeVar("T")


class SessionDB:
    """A Hermes store. It holds no connection: each call opens the file and closes it again."""

    def __init__(self, path: str | os.PathLike[str], *, read_only: bool = False) -> None:
        self.path = Path(path).expanduser()
        self.read_only = read_only

    @classmethod
    async def create(cls, path: str | os.PathLike[str]) -> Self:
        """Make a new, empty store that Hermes can open. An existing file is never touched."""
        from hermes_tui.store.tables import schema

        created = cls(path)
        try:
            new_files.make_folder(created.path.parent)
            new_files.create_file(created.path)
        except OSError as error:
            raise StoreError(f"Cannot create {created.path}: {error.strerror}.") from None
        async with open_file(created.path, write=True) as db:
            await db.run(schema.create)
        return created

    async def create_session(self, id: str, source: str, **columns: Any) -> str:
        from hermes_tui.store.tables import transcript

        await self._write(transcript.create_session, id, source, columns)
        return id

    async def append_message(
        self, session_id: str, role: str, content: Any = None, **columns: Any
    ) -> int:
        """Returns the row id."""
        from hermes_tui.store.tables import transcript

        message = {**columns, "role": role, "content": content}
        (row_id,) = await self._write(transcript.append, session_id, [message])
        return row_id

    async def get_messages(self, session_id: str) -> list[dict[str, Any]]:
        """The live rows in order, as Hermes-style dicts with `_row_id` and without NULL columns."""
        from hermes_tui.store.reading import conversation
        from hermes_tui.store.tables.messages import live_ids

        async with self._open() as db:
            await db.run(sessions.model_config, session_id)
            pages = conversation.pages(db, await db.run(live_ids, session_id))
            return [message async for page in pages for message in page]

    async def rewrite_pruned_rows(
        self,
        session_id: str,
        changes: Iterable[tuple[HeldMessage, HeldMessage]],
        model_config_patch: dict[str, Any] | None = None,
    ) -> int:
        """Write each (original, replacement) over its own row, all or nothing.

        Returns the number of rows rewritten.
        """
        from hermes_tui.store.pruning import rewrite

        return await self._write(
            rewrite.rewrite_pruned_rows, session_id, list(changes), model_config_patch
        )

    async def archive_and_compact(
        self,
        session_id: str,
        messages: Iterable[HeldMessage],
        model_config_patch: dict[str, Any] | None = None,
        watermark: int | None = None,
    ) -> int:
        """Archive the live rows and insert `messages`; rows above `watermark` follow them.

        Returns the number of live rows.
        """
        from hermes_tui.store.tables import transcript

        return await self._write(
            transcript.archive_and_compact,
            session_id,
            list(messages),
            watermark,
            model_config_patch,
        )

    async def commit_prune(
        self,
        session_id: str,
        held: Sequence[HeldMessage],
        pruned: Sequence[HeldMessage],
        model_config_patch: dict[str, Any] | None = None,
    ) -> PruneCommit:
        """Store a prune in place, or by `archive_and_compact` if a row cannot be named.

        Raises on anything stale.
        """
        from hermes_tui.store.pruning import rewrite

        return await self._write(rewrite.commit_prune, session_id, held, pruned, model_config_patch)

    def _open(self, *, write: bool = False) -> AbstractAsyncContextManager[Database]:
        if write and self.read_only:
            raise RefusedError("The store was opened read-only, so nothing was changed.")
        return open_store(self.path, write=write)

    async def _write(
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        from hermes_tui.store.indexes import fts

        def checked(conn: Connection) -> T:
            fts.check_writable(conn)
            result = step(conn, *args, **kwargs)
            wal.checkpoint(conn)
            return result

        async with self._open(write=True) as db:
            return await db.run(checked)


class Store(SessionDB):
    """SessionDB with the calls that jobs and screens need. Not exported, so it may change."""

    connect = SessionDB._open
    write = SessionDB._write

    async def read(
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        async with self.connect() as db:
            return await db.run(step, *args, **kwargs)

    @asynccontextmanager
    async def cold(self) -> AsyncIterator["SlimmedValues"]:
        from hermes_tui.store.slimming.slimmed_values import SlimmedValues

        with closing(SlimmedValues(self.path)) as cold:
            yield cold

    async def pragma(self, name: str) -> Any:
        async with self.connect() as db:
            return await db.one(f"PRAGMA {name}")

    async def is_wal(self) -> bool:
        return bool(await self.pragma("journal_mode") == "wal")

    async def is_incremental(self) -> bool:
        return bool(await self.pragma("auto_vacuum") == vacuum.INCREMENTAL)

    async def unused_bytes(self) -> int:
        """The bytes of the free pages."""
        async with self.connect() as db:
            query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
            return int(await db.one(query))

    async def features(self) -> Features:
        return await self.read(lambda conn: conn.features)

    async def sessions(self, *, previews: bool = True) -> list[Session]:
        async with self.connect() as db:
            pages = db.in_chunks(
                partial(sessions.page, previews=previews), sessions.NEWEST, most=4096
            )
            return [session async for page in pages for session in page]

    async def find(self, names: Iterable[str]) -> list[Session]:
        """Sessions by id or unique prefix, each once."""
        return await self.read(
            lambda conn: list(dict.fromkeys(sessions.find(conn, name) for name in names))
        )
