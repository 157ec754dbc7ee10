"""Conversations whose calls are known, and lines of Hermes's log about them."""

from datetime import UTC, datetime, timedelta

from tests.support.building import LONG_AGO, assistant, tool_round, user

SECONDS_APART = 10


def reading(files, size=9000, began=LONG_AGO):
    """A turn for each file: a request, a call, its result and an answer."""
    messages = []
    for number, name in enumerate(files):
        result = f"{number} {name} ".ljust(size, "x")
        messages += [
            user(f"read {name}"),
            *tool_round(f"call{began:.0f}_{number}", result, "read_file", path=name),
            assistant(f"That was {name}."),
        ]
    return [
        message | {"timestamp": began + SECONDS_APART * number}
        for number, message in enumerate(messages)
    ]


def answer_times(messages):
    return [message["timestamp"] for message in messages if message["role"] == "assistant"]


def log_line(session, moment, tokens, cached=0, *, hours_ahead=None):
    """In our local time, unless Hermes's clock is `hours_ahead` of UTC."""
    clock = datetime.fromtimestamp(moment - 0.01)
    if hours_ahead is not None:
        clock = datetime.fromtimestamp(moment - 0.01, UTC) + timedelta(hours=hours_ahead)
    cache = f" cache={cached}/{tokens} (50%)" if cached else ""
    return (
        f"{clock:%Y-%m-%d %H:%M:%S},{clock.microsecond // 1000:03} INFO [{session}] "
        f"agent.conversation_loop: API call #1: model=m provider=p in={tokens} out=5 total=9 "
        f"latency=1.0s{cache}\n"
    )


def write_log(home, lines, name="agent.log"):
    (home.folder / "logs").mkdir(exist_ok=True)
    data = b"".join(line.encode() if isinstance(line, str) else line for line in lines)
    (home.folder / "logs" / name).write_bytes(data)
