"""Which of our files hold a session, and its removal from the cold file."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from hermes_tui import new_files
from hermes_tui.errors import StoreError
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.ours import removing
from hermes_tui.store.ours.cold_storage import ColdReply, ColdStorage, Place
from hermes_tui.store.ours.folders import cold_folder, undo_folder
from hermes_tui.store.ours.pieces import digest_of
from hermes_tui.store.ours.saved_sessions import SavedSession, read_saved_sessions
from hermes_tui.store.ours.undo_file import UndoReader, list_undo_files
from hermes_tui.store.restoring.unpacking import fill_scratch_store
from hermes_tui.store.slimming.images import has_slimmed_image, rows_with_slimmed_images
from hermes_tui.store.slimming.replies import places_in, read_reply, reply_ids, short_uid
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import schema, sessions


class OurFiles(NamedTuple):
    """Each file, with the sessions of which it holds anything."""

    undo_files: dict[Path, set[str]]  # with those that `keep` wrote
    cold_file: set[str]
    with_text: set[str]  # the sessions of which one of them holds more than row ids
    unreadable: list[Path]

    @property
    def session_ids(self) -> set[str]:
        return self.cold_file.union(*self.undo_files.values())


def look_at_our_files(store: Path) -> OurFiles:
    files = OurFiles({}, set(), set(), [])
    for folder in (undo_folder(store), cold_folder(store)):
        for info in list_undo_files(folder, store):
            if info.problem:
                files.unreadable.append(info.path)
            elif info.records:
                reader = UndoReader(info.path)
                files.undo_files[info.path] = {*reader.by_session, *reader.files_by_session}
                if not info.is_spare:
                    files.with_text.update(files.undo_files[info.path])
    with closing(ColdStorage(store)) as cold:
        try:
            if cold.path.exists():
                files.cold_file.update(session.id for session in cold.sessions())
        except StoreError:
            files.unreadable.append(cold.path)
    files.with_text.update(files.cold_file)
    return files


def discard_slimmed(conn: Connection, session_ids: Collection[str]) -> Iterator[int]:
    """In one transaction of the cold file. Yields wherever it can be stopped.

    A branch or a continuation has copies of its parent's messages, and keeps what belongs to them.
    """
    with closing(SlimmedValues(conn.path)) as slimmed:
        cold = slimmed.file
        in_store = sessions.all_ids(conn)
        saved = read_saved_sessions(conn.path)
        unwanted = removing.contents_used_only_by(cold, session_ids)
        # Of a session that is neither here nor saved, nothing tells which images were its own.
        others = {session.id for session in cold.sessions()}.difference(session_ids)
        lost = others.difference(in_store, saved)
        if all(cold.stored_in_format_1(session_id) is None for session_id in lost):
            unwanted |= removing.contents_of_unknown_sessions(cold)

        for session_id in in_store.difference(session_ids):
            _keep_shared_reasoning(conn, slimmed, session_id, session_ids)
            for row_id in rows_with_slimmed_images(conn, session_id):
                content = (rows.fetch(conn, row_id) or {}).get("content")
                _keep_shared_content(cold, session_id, content, unwanted)
            yield 0
        for session_id in saved.keys() - set(session_ids):
            _keep_saved_contents(cold, saved[session_id], unwanted)
            yield 0
        deleted = [saved[session_id] for session_id in sorted(saved.keys() - in_store)]
        yield from _keep_saved_reasoning(slimmed, deleted, session_ids)
        removing.remove_from_cold_file(cold, session_ids, unwanted)


def _keep_saved_reasoning(
    slimmed: SlimmedValues, deleted: list[SavedSession], discarded: Collection[str]
) -> Iterator[int]:
    """The same for a branch that is itself in cold storage, and may be restored later."""
    going = [saved for saved in deleted if saved.id in discarded]
    signs = _signs_of_replies(slimmed.file, discarded, going)
    if not signs:
        return
    sharing = []
    for saved in deleted:
        if saved.id not in discarded and not signs.isdisjoint(_signs_of_rows(saved)):
            sharing.append(saved)
        yield 0
    if not sharing:
        return
    with _scratch_store([*going, *sharing]) as conn:
        for saved in sharing:
            _keep_shared_reasoning(conn, slimmed, saved.id, discarded)
            yield 0


def _signs_of_replies(
    cold: ColdStorage, session_ids: Collection[str], saved: Iterable[SavedSession]
) -> set[object]:
    """A session that has a copy of one of their slimmed replies has one of these times or uids."""
    signs: set[object] = set()
    for session_id in session_ids:
        for cold_reply in cold.replies(None, session_id=session_id):
            signs.update((cold_reply.reply.timestamp, cold_reply.reply.uid))
            signs.add(cold_reply.place.request_time)
    for session in saved:
        if cold.reasoning_by_row_id(session.id):  # format 1 recorded neither
            signs.update(_signs_of_rows(session))
    return signs - {None}


def _signs_of_rows(saved: SavedSession) -> Iterator[object]:
    for row in saved.messages():
        if isinstance(row.get("timestamp"), int | float):
            yield row["timestamp"]
        if isinstance(row.get("message_uid"), bytes | bytearray):
            yield short_uid(bytes(row["message_uid"]))


@contextmanager
def _scratch_store(wanted: list[SavedSession]) -> Iterator[Connection]:
    with tempfile.TemporaryDirectory(prefix="hermes-tui-") as folder:
        path = Path(folder, "state.db")
        new_files.create_file(path)
        with closing(Connection.to(path, write=True)) as conn:
            schema.create(conn)
            fill_scratch_store(conn, wanted)
            # A copy is looked for among its ancestors, so each names its parent, here or not.
            for saved in wanted:
                if saved.main.has_session_row:
                    for child, parent in undeletion.links_in(saved.records[0].read()):
                        link = "UPDATE sessions SET parent_session_id = ? WHERE id = ?"
                        conn.execute(link, (parent, child))
            yield conn


def _keep_shared_reasoning(
    conn: Connection, slimmed: SlimmedValues, session_id: str, discarded: Collection[str]
) -> None:
    places = None
    for row_id in reply_ids(conn, session_id):
        missing = slimmed.missing_reasoning(conn, row_id)
        if missing is None or missing.source.reply.session_id not in discarded:
            continue
        stored = read_reply(conn, row_id)
        if stored is None:
            continue
        if places is None:
            places = places_in(conn, session_id)
            _list_session(conn, slimmed.file, session_id)
        place = places.get(row_id, Place())
        slimmed.file.put_reply(ColdReply(stored.reply, place, row_id, missing.cells))


def _list_session(conn: Connection, cold: ColdStorage, session_id: str) -> None:
    for session in sessions.by_id(conn, [session_id]).values():
        cold.put_session(session.id, session.label, session.last_active)


def _keep_saved_contents(cold: ColdStorage, saved: SavedSession, unwanted: set[bytes]) -> None:
    if unwanted:
        for row in saved.messages_of_every_version():
            _keep_shared_content(cold, saved.id, row.get("content"), unwanted)


def _keep_shared_content(
    cold: ColdStorage, session_id: str, content: object, unwanted: set[bytes]
) -> None:
    if isinstance(content, bytearray) and has_slimmed_image(content):
        unwanted.discard(digest_of(content))
        cold.put_use_of_content(session_id, content)
        if not cold.has_session(session_id):
            cold.put_session(session_id, session_id, None)
