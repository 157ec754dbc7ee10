"""Seeded chats as the gateway stores them, with a record of which message each row is."""

import itertools
import uuid

from tests.support.building import LONG_AGO, assistant, tool_round, user


class Chat:
    """An agent that polls, a user who repeats and rewinds, and commits that re-stamp replies."""

    def __init__(self, writer, session, rng, *, uids=True, withdraws_tails=True, source="telegram"):
        self.writer, self.session, self.rng = writer, session, rng
        self.uids, self.withdraws_tails = uids, withdraws_tails
        self.said = []  # the numbers of the messages that were said and not rewound, in order
        self.summaries = set()
        self.message_of = {}  # the number of each row's message, by row id
        self._held = []  # the transcript in the agent's memory
        self._numbers, self._clock = itertools.count(), LONG_AGO
        writer.create(session, source)

    def play(self, turns):
        for _ in range(turns):
            self.turn()
            if self.rng.random() < 0.1:
                self._rewind()
            if self.rng.random() < 0.12:
                self._compact()
        return self

    def turn(self, prunes=0.4):
        rng = self.rng
        self._held = [m if m["role"] == "user" else m | {"timestamp": None} for m in self._held]
        self._say(user(rng.choice(["continue", "continue", f"request {rng.random()}"])))
        for _ in range(rng.randint(0, 3)):
            polling = rng.random() < 0.5
            call = "poll" if polling else f"call{rng.randrange(10**9)}"
            for message in tool_round(
                call, "still running " * 40 if polling else f"output {call} " * 40
            ):
                self._say(message)
            if rng.random() < prunes:
                self._prune()
            elif rng.random() < 0.05 * prunes:
                self._compact()
        self._say(assistant(rng.choice(["Not yet.", f"answer {rng.random()}"])))

    def _now(self):
        self._clock += 0.25
        return self._clock

    def _new(self, message):
        uid = {"message_uid": uuid.UUID(int=self.rng.getrandbits(128)).hex} if self.uids else {}
        return message | uid | {"timestamp": self._now(), "number": next(self._numbers)}

    def _say(self, message):
        message = self._new(message)
        (row_id,) = self.writer.append(self.session, [_stored(message)])
        self.message_of[row_id] = message["number"]
        self.said.append(message["number"])
        self._held.append(message)

    def _commit(self, messages, tail=0):
        stamped = [m | {"timestamp": m["timestamp"] or self._now()} for m in messages]
        self.writer.compact(self.session, list(map(_stored, stamped)), tail)
        for row, message in zip(self.writer.live(self.session), stamped, strict=True):
            self.message_of[row["_row_id"]] = message["number"]
        self._held = stamped

    def _prune(self):
        def shortened(message):
            is_old_result = message["role"] == "tool" and message not in self._held[-4:]
            return message | {"content": "[terminal] (560 chars)"} if is_old_result else message

        self._commit([shortened(m) if self.rng.random() < 0.5 else m for m in self._held])

    def _compact(self):
        starts = [at for at, m in enumerate(self._held) if m["role"] != "tool" and at > 1]
        if starts:
            tail = self._held[self.rng.choice(starts) :]
            role = "assistant" if tail[0]["role"] == "user" else "user"
            summary = self._new(
                {"role": role, "content": f"[CONTEXT SUMMARY]: {self.rng.random()}"}
            )
            self.summaries.add(summary["number"])
            self._commit([summary, *tail], len(tail) if self.withdraws_tails else 0)

    def _rewind(self):
        """Only a turn that no commit has stored again, since Hermes would show its copies."""
        first = max(at for at, message in enumerate(self._held) if message["role"] == "user")
        undone = [message["number"] for message in self._held[first:]]
        rows = [row_id for row_id, number in self.message_of.items() if number in undone]
        if len(rows) == len(undone):
            self.writer.rewind(self.session, rows[0])
            self.said = [number for number in self.said if number not in undone]
            del self._held[first:]


def _stored(message):
    return {key: value for key, value in message.items() if key != "number"}
