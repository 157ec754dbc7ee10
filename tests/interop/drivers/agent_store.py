"""Write a Hermes home through the real agent loop, against the mock model.

Run it with the Python of a Hermes install (0.19 or later):

    python agent_store.py HOME [--sessions 2] [--turns 60] [--gateway] [--cache] ...
    python agent_store.py HOME --resume ID --request OUT.json

A session runs in three processes, so it is resumed twice. The first session also gets a pasted
image and a full compaction. The conversation depends on the seed alone. HOME.work holds the
agent's files, its $HOME, the mock's requests.jsonl, and refused.log: every connection and program
that Hermes tried and was refused.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

import mock_model
from turns import script_turn

PROCESSES_PER_SESSION = 3


def history_of_the_gateway(db, session):
    """What the messaging gateway hands the loop. It reads this back before every turn."""
    from gateway.run import _build_gateway_agent_history

    stored = db.get_messages_as_conversation(session, repair_alternation=True)
    return _build_gateway_agent_history(stored)[0]


def converse(options, session, turns, eventful=False):
    """Open or resume a session as Hermes's CLI does, run these turns, and end it.

    Returns the requests of the loop.
    """
    model = mock_model.start(options.home, session, options.prune_tokens, options.cache)
    # Only now, since Hermes reads its environment on import.
    from hermes_state import SessionDB
    from run_agent import AIAgent
    from toolsets import create_custom_toolset

    create_custom_toolset("reading", "Read files", ["read_file"])
    db = SessionDB(db_path=options.home / "state.db")
    history = []
    if db.get_session(session):
        history = db.get_resume_conversations(session)[0]
        db.reopen_session(session)
    elif options.resume:
        sys.exit(f"no session {session}")
    agent = AIAgent(
        base_url=model.url,
        api_key=mock_model.KEY,
        provider="custom",
        model=mock_model.MODEL,
        enabled_toolsets=["reading"],
        session_id=session,
        session_db=db,
        platform="telegram" if options.gateway else "cli",
        quiet_mode=True,
    )

    for number in turns:
        rng = random.Random(f"{options.seed}/{session}/{number}")
        with_image = eventful and number == options.turns // 6
        request, model.replies = script_turn(rng, Path.cwd(), with_image)
        if options.gateway:
            history = history_of_the_gateway(db, agent.session_id)
        result = agent.run_conversation(request, conversation_history=history, task_id=session)
        if model.replies or not result.get("completed"):
            reason = result.get("error") or result.get("final_response")
            sys.exit(f"turn {number} of {session} failed: {reason}")
        history = result["messages"]
        if eventful and number == options.turns * 3 // 5:
            history, _ = agent._compress_context(history, None, force=True)

    db.end_session(agent.session_id, "cli_close")
    agent.close()
    db.close()
    return model.requests


def resume(options):
    requests = converse(options, options.resume, turns=[-1])
    options.request.write_text(json.dumps(requests[0], indent=1) + "\n")


def run_part(options):
    number, part = options.part
    first = options.turns * part // PROCESSES_PER_SESSION
    end = options.turns * (part + 1) // PROCESSES_PER_SESSION
    eventful = number == 0 and not options.plain
    converse(options, f"20260101_000000_{number:06x}", range(first, end), eventful)


def write_home(options):
    options.home.mkdir(parents=True)
    this_command = [sys.executable, "-B", __file__, *sys.argv[1:]]
    for number in range(options.sessions):
        for part in range(PROCESSES_PER_SESSION):
            command = [*this_command, "--part", str(number), str(part)]
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    store = options.home / "state.db"
    print(f"{store}: {store.stat().st_size / 1e6:.1f} MB")


def absolute_path(text):
    return Path(text).resolve()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("home", type=absolute_path)
    add("--sessions", type=int, default=2)
    add("--turns", type=int, default=60, help="in each session")
    add("--prune-tokens", type=int, default=24_000, help="compression.proactive_prune_tokens")
    add("--seed", type=int, default=1)
    add("--plain", action="store_true", help="no image and no full compaction")
    add("--gateway", action="store_true", help="pass the history as the messaging gateway does")
    add("--cache", action="store_true", help="report cached tokens, as most providers do")
    add("--resume", metavar="ID", help="run one more turn of this session; this writes to HOME")
    add("--request", metavar="OUT.json", type=absolute_path, help="gets that turn's first request")
    add("--part", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()

    if bool(options.resume) != bool(options.request):
        parser.error("--resume and --request go together")
    if options.resume:
        if not (options.home / "state.db").exists():
            parser.error(f"{options.home} has no state.db")
        resume(options)
    elif options.part:
        run_part(options)
    elif options.home.exists():
        parser.error(f"{options.home} exists")
    else:
        write_home(options)


if __name__ == "__main__":
    main()
