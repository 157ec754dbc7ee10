"""Sessions that Hermes lists or leaves out, in every way that we know of."""

from tests.support.building import LONG_AGO, add_session, user

COMPRESSED = {"end_reason": "compression"}


def _child(parent, marker=None, **columns):
    if marker:
        columns["model_config"] = {marker: parent}
    return {"parent_session_id": parent, "started_at": LONG_AGO + 100, **columns}


# Each session with its columns, and a word of the reason why Hermes leaves it out.
CASES = {
    "listed": ({}, None),
    "archived": ({"archived": 1}, "archived"),
    "flagged": ({"hidden": 1}, "flagged hidden"),
    "both": ({"archived": 1, "hidden": 1}, "archived and hidden"),
    "root": ({"archived": 1, **COMPRESSED}, "archived"),
    "tip_of_root": (_child("root"), "first part"),
    "start": (COMPRESSED, None),
    "archived_tip": (_child("start", archived=1, ended_at=None), None),
    "lost_race": (_child("start"), "another continuation"),
    "delegate": (_child("listed", "_delegate_from"), "delegate"),
    "branch": (_child("archived", "_branched_from"), None),
    "reset": (_child("archived", "_reset_from"), None),
    "old_branched": ({"end_reason": "branched"}, None),
    "old_branch": (_child("old_branched"), None),
    "old_idle": ({"end_reason": "idle", "session_key": "chat"}, None),
    "old_reset": (_child("old_idle", session_key="chat"), None),
    "child": (_child("listed"), "started by another"),
    "of_a_program": ({"source": "tool"}, "tool"),
    "bot": ({"hidden": 1, "title": "Bot Chat"}, "Bot Chat"),
}
SHOWN_BY_UNARCHIVE = ("archived", "flagged", "both", "tip_of_root")


def add_all(home):
    for session, (columns, _) in CASES.items():
        add_session(home, session, [user(f"I am {session}")], **columns)
