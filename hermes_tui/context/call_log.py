"""The token counts that Hermes logs for each call, in logs/agent.log and its rotated files."""

import re
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes_tui.context.history import Call

_LONGEST_LINE = 4096
_LINE = re.compile(
    rb"(?P<time>\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}) INFO \[(?P<session>[^\]]+)\] [\w.]+: "
    rb"API call #\d+: model=.* in=(?P<tokens>\d{1,9}) out=\d+ total=\d+ latency=[\d.]+s"
    rb"(?: cache=(?P<cached>\d{1,9})/\d+)?.*\n"
)
_ZONE_STEP = 900  # seconds; every time zone is a multiple of this away from UTC
_FARTHEST_ZONE = 14 * 3600
_USUAL_DELAY = 2  # seconds from a line to the timestamp of the answer, at most
_LONGEST_DELAY = 30


class LoggedCall(NamedTuple):
    wall_time: float  # what Hermes's clock showed, read as if it were UTC
    tokens: int  # those from the cache included
    cached_tokens: int


def read_log(home: Path, session_ids: Collection[str]) -> dict[str, list[LoggedCall]]:
    """By session, in order. A line that is cut short or has no count is passed over."""
    wanted = {session_id.encode("utf-8", "replace"): session_id for session_id in session_ids}
    # Sets, since two processes that rotate the log at once can leave a line in two files.
    logged: dict[str, set[LoggedCall]] = {session_id: set() for session_id in session_ids}
    for line in _lines_about_calls(home / "logs"):
        _, _, tagged = line.partition(b"[")
        session, _, _ = tagged.partition(b"]")
        call = _parse(line) if session in wanted else None
        if call:
            logged[wanted[session]].add(call)
    return {session_id: sorted(calls) for session_id, calls in logged.items()}


def _lines_about_calls(folder: Path) -> Iterator[bytes]:
    for path in folder.glob("agent.log*"):
        if not (re.fullmatch(r"agent\.log(\.\d+)?", path.name) and path.is_file()):
            continue
        try:
            with path.open("rb") as file:
                for line in iter(partial(file.readline, _LONGEST_LINE), b""):
                    if b"API call #" in line:
                        yield line
        except OSError:  # rotated away just now, or not ours to read; the calls get estimates
            continue


def _parse(line: bytes) -> LoggedCall | None:
    match = _LINE.fullmatch(line)
    if match is None or len(re.findall(rb" INFO \[", line)) > 1:  # another line ran into it
        return None
    try:
        moment = datetime.fromisoformat(match["time"].decode()).replace(tzinfo=UTC)
    except ValueError:
        return None
    tokens = int(match["tokens"])
    if tokens == 0:
        return None
    return LoggedCall(moment.timestamp(), tokens, min(int(match["cached"] or 0), tokens))


def match_calls(calls: Sequence[Call], log: dict[str, list[LoggedCall]]) -> dict[int, LoggedCall]:
    """The line of each call that has one, by the call's number.

    Only time ties a line to a call: its own number starts again with each process, and retries and
    side calls have lines but no answer.
    """
    matched: dict[int, LoggedCall] = {}
    for session_id, lines in log.items():
        times = {
            number: call.time
            for number, call in enumerate(calls)
            if call.session_id == session_id and call.time is not None
        }
        for _ in ("summer time", "winter time"):
            open_times = [moment for number, moment in times.items() if number not in matched]
            offset = _zone_offset(open_times, lines)
            if offset is None:
                break
            found = _match_at(offset, times, lines)
            matched = found | matched
            used = set(found.values())
            lines = [line for line in lines if line not in used]
    return matched


def _zone_offset(times: list[float], lines: list[LoggedCall]) -> int | None:
    """How far Hermes's clock was ahead of UTC. It may not be ours, as in a container."""
    times_by_second = defaultdict(list)
    for moment in times:
        times_by_second[int(moment) % _ZONE_STEP].append(moment)
    votes = Counter[int]()
    for line in lines:
        offsets = set()
        for delay in range(_USUAL_DELAY + 1):
            for moment in times_by_second.get((int(line.wall_time) + delay) % _ZONE_STEP, ()):
                offsets.add(round((line.wall_time - moment) / _ZONE_STEP) * _ZONE_STEP)
        votes.update(offset for offset in offsets if abs(offset) <= _FARTHEST_ZONE)
    if not votes:
        return None
    our_offset = time.localtime(times[-1]).tm_gmtoff
    best = max(votes, key=lambda offset: (votes[offset], offset == our_offset))
    # A few lines agree with some zone by chance.
    if best != our_offset and votes[best] * 4 < min(len(times), len(lines)):
        return None
    return best


def _match_at(
    offset: int, times: dict[int, float], lines: list[LoggedCall]
) -> dict[int, LoggedCall]:
    """Hermes logs a call just before it stamps the answer."""
    line_times = [line.wall_time - offset for line in lines]
    matched = {}
    taken = 0
    # An older Hermes stamps several answers at once, as it saves the turn.
    waiting: list[LoggedCall] = []
    batch: list[int] = []
    for number, moment in sorted(times.items(), key=lambda item: item[1]):
        end = bisect_right(line_times, moment + 0.0005)
        if end > taken:
            waiting, batch = lines[taken:end], []
            taken = end
            if moment - line_times[end - 1] <= _LONGEST_DELAY:
                matched[number] = lines[end - 1]
        if not batch or moment - times[batch[0]] <= _USUAL_DELAY:
            batch.append(number)
        if len(batch) == len(waiting) > 1:
            matched.update(zip(batch, waiting, strict=True))
            waiting = []
    return matched
