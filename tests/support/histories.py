"""Seeded histories of appends, both kinds of prune, compactions, rewinds and reactions."""

import asyncio
import json

from hermes_tui import SessionDB
from tests.support.building import LONG_AGO, assistant, tool_round, user


class History:
    def __init__(self, writer, store, session, rng, *, in_place=True):
        """`writer` is a `tests.support.building.Writer` or a real Hermes."""
        self.writer, self.store, self.session, self.rng = writer, store, session, rng
        self.clock, self.in_place = LONG_AGO, in_place
        writer.create(session)

    def play(self, steps):
        for _ in range(steps):
            self.step()
        return self

    def step(self):
        moves = {
            self.turn: 5,
            self.old_prune: 4,
            self.prune: 2,
            self.summarize: 1,
            self.rewind: 1,
            self.react: 2,
        }
        if not self.in_place:
            moves[self.prune] = 0
        live = self.writer.live(self.session)
        move = self.turn
        if live:
            (move,) = self.rng.choices(list(moves), list(moves.values()))
        move(live)

    def turn(self, _live):
        rng = self.rng
        rows = [user(rng.choice(["continue", "continue", f"request {rng.random()}"]))]
        for _ in range(rng.randint(0, 2)):
            if rng.random() < 0.2:
                todos = {
                    "todos": [
                        {"id": "1", "content": f"task {rng.randrange(99)}", "status": "pending"}
                    ]
                }
                rows += tool_round(f"todo{rng.randrange(10**6)}", json.dumps(todos), "todo")
            else:
                rows += tool_round(
                    f"call{rng.randrange(4)}",
                    f"output{rng.randrange(6)} " * 60,
                    n=rng.randrange(99),
                )
        rows.append(assistant(f"answer {rng.randrange(5)}", reasoning=rng.choice([None, "hmm"])))
        for row in rows:
            row["timestamp"] = self.clock = self.clock + rng.choice([0, 1, 1, 1])
        self.writer.append(self.session, rows)

    def _stubbed(self, live):
        def chosen(row):
            return (
                row.get("tool_name") == "terminal"
                and len(row["content"]) > 99
                and self.rng.random() < 0.5
            )

        return [row | {"content": "[terminal] (480 chars)"} if chosen(row) else row for row in live]

    def old_prune(self, live):
        self.writer.compact(self.session, self._stubbed(live))

    def prune(self, live):
        assert asyncio.run(
            SessionDB(self.store).commit_prune(self.session, live, self._stubbed(live))
        ).in_place

    def summarize(self, live):
        tail = live[self.rng.choice([at for at, row in enumerate(live) if row["role"] != "tool"]) :]
        self.clock += 1
        summary = assistant(f"[CONTEXT SUMMARY]: {self.rng.random()}", timestamp=self.clock)
        self.writer.compact(self.session, [summary, *tail], len(tail))

    def rewind(self, live):
        requests = [row["_row_id"] for row in live if row["role"] == "user"]
        if requests:
            self.writer.rewind(self.session, self.rng.choice(requests[-2:]))

    def react(self, live):
        self.writer.react(
            self.session, self.rng.choice(live)["_row_id"], self.rng.choice(["👍", "🎉", None])
        )
