"""Runs under a real Hermes's Python, and answers each line of JSON on stdin with one on stdout.

The first line is an environment, in which a new process starts. Each later line is a call of an
`Agent` method there, until a `null` ends that process. Then the next environment may follow.
"""

import inspect
import json
import os
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

SAID = (
    "role",
    "content",
    "tool_call_id",
    "tool_calls",
    "tool_name",
    "reasoning",
    "display_metadata",
)


def accepts(function, name):
    return name in inspect.signature(function).parameters


def said(messages):
    return [[message.get(key) for key in SAID] for message in messages]


def compressor(settings):
    from agent.context_compressor import ContextCompressor

    return ContextCompressor(
        "synthetic/model",
        quiet_mode=True,
        config_context_length=settings["window"],
        protect_first_n=settings["protect_first"],
        protect_last_n=settings["protect_last"],
        proactive_prune_tokens=settings["trigger"],
        proactive_prune_min_result_chars=settings["min_result_chars"],
        proactive_prune_min_reclaim_tokens=settings["min_reclaim_tokens"],
    )


class Agent:
    db = None

    def open(self):
        from hermes_state import SessionDB

        self.db = SessionDB(db_path=Path(os.environ["HERMES_HOME"], "state.db"))

    def call(self, method, *arguments, **options):
        return getattr(self.db, method)(*arguments, **options)

    def has(self, method):
        from hermes_state import SessionDB

        return hasattr(SessionDB, method)

    # What tests.support.building.Writer does.

    def create(self, session, source="cli"):
        self.db.create_session(session, source, model="synthetic/model", system_prompt="Be brief.")

    def end(self, session):
        self.db.end_session(session, "user_exit")

    def append(self, session, rows):
        add = self.db.append_message
        return [
            add(session, **{key: value for key, value in row.items() if accepts(add, key)})
            for row in rows
        ]

    def live(self, session):
        held = self.db.get_messages_as_conversation(session)
        ids = [row["id"] for row in self.db.get_messages(session)]
        return [message | {"_row_id": row_id} for message, row_id in zip(held, ids, strict=True)]

    def compact(self, session, rows, tail=0):
        options = {"tail_count": tail} if accepts(self.db.archive_and_compact, "tail_count") else {}
        self.db.archive_and_compact(session, rows, **options)

    def rewind(self, session, row_id):
        self.db.rewind_to_message(session, row_id)

    def react(self, session, row_id, emoji):
        if self.has("set_message_reaction"):
            self.db.set_message_reaction(session, row_id, emoji)

    # What else a chain needs.

    def replace(self, session, rows):
        self.db.replace_messages(session, rows, active_only=True)

    def delete(self, session):
        self.db.delete_session(session)

    def exports_every_row(self):
        return accepts(self.db.export_session, "include_inactive")

    def reimport(self, session):
        exported = json.dumps(self.db.export_session(session, include_inactive=True), default=repr)
        self.db.delete_session(session)
        report = self.db.import_sessions([json.loads(exported)])
        assert report["imported"] == 1, report

    def divert(self, session, rows):
        from hermes_state import divert_session_transcript_jsonl

        divert_session_transcript_jsonl(session, rows)

    # What Hermes shows.

    def view(self, session):
        db = self.db
        live, counters = db.get_messages(session), db.get_session(session)
        pages = accepts(db.get_messages, "include_compacted")
        every = (
            db.get_messages(session, include_inactive=True)
            if self.has("rewind_to_message")
            else live
        )
        return {
            "replay": [[row["id"] for row in live], said(live)],
            "paged": said(db.get_messages(session, include_compacted=True) if pages else live),
            "resume": said(
                db.get_resume_conversations(session)[1]
                if self.has("get_resume_conversations")
                else live
            ),
            "todo": db.get_latest_todo_result(session)
            if self.has("get_latest_todo_result")
            else None,
            "bodies": sorted({json.dumps(row[:5]) for row in said(every)}),
            "counters": [counters["message_count"], counters["tool_call_count"]],
        }

    def search(self, query, limit=10**6):
        return [hit["id"] for hit in self.db.search_messages(query, limit=limit)]

    def time_search(self, query):
        began = time.perf_counter()
        self.db.search_messages(query)
        return time.perf_counter() - began

    # Its prune, with no store behind it.

    def chosen(self, messages, settings):
        after, _ = compressor(settings).prune_tool_results_only(json.loads(json.dumps(messages)))
        return [at for at, (old, new) in enumerate(zip(messages, after, strict=True)) if old != new]

    def count_prunes(self, messages, settings):
        from agent.context_compressor import _estimate_msg_budget_tokens as tokens

        pruner, held, prunes = compressor(settings), [], 0
        pruner.threshold_tokens = 10**9  # no full compression: the replay does not model it
        for message in messages:
            if message["role"] == "assistant" and held and held[-1]["role"] == "tool":
                held, changed = pruner.prune_tool_results_only(held, sum(map(tokens, held)))
                prunes += changed > 0
            held.append(message)
        return prunes

    # An agent at work.

    def start_appending(self, session):
        def keep_appending():
            while not self._stop.wait(0.02):
                text, began = f"tick {time.time_ns()}", time.perf_counter()
                try:
                    self.db.append_message(session, "user", text)
                    self._log["appended"].append(text)
                except Exception as error:
                    self._log["errors"].append(repr(error))
                self._log["slowest"] = max(self._log["slowest"], time.perf_counter() - began)

        self._stop, self._log = threading.Event(), {"appended": [], "errors": [], "slowest": 0}
        self._thread = threading.Thread(target=keep_appending, daemon=True)
        self._thread.start()

    def stop_appending(self):
        self._stop.set()
        self._thread.join()
        return self._log


def import_hermes():
    """Hermes imports most of itself on first use, so use it once, in a scratch home."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HERMES_HOME"] = scratch
        agent = Agent()
        agent.open()
        agent.create("first")
        agent.append("first", [{"role": "user", "content": "Hello"}])
        agent.view("first")
        agent.live("first")
        agent.db.close()


def serve_calls(answer):
    agent = Agent()
    while call := json.loads(sys.stdin.readline() or "null"):
        method, arguments, options = call
        try:
            answer({"result": getattr(agent, method)(*arguments, **options)})
        except Exception:
            answer({"error": traceback.format_exc()})
    if agent.db:
        agent.db.close()


def serve():
    answers = sys.stdout
    sys.stdout = sys.stderr  # Hermes prints

    def answer(value):
        print(json.dumps(value, default=repr), file=answers, flush=True)

    import_hermes()
    for environment in sys.stdin:
        child = os.fork()
        if child == 0:
            os.environ.clear()
            os.environ.update(json.loads(environment))
            answer("started")
            serve_calls(answer)
            os._exit(0)
        _, status = os.waitpid(child, 0)
        if status:
            sys.exit(f"The agent ended with status {status}")
        answer("ended")


if __name__ == "__main__":
    serve()
