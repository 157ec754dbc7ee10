"""Images, reasoning, prompts and files, to slim and to clean."""

import base64
import hashlib
import os
import random
import time

from hermes_tui.units import DAY
from tests.support.building import LONG_AGO, add_session, assistant, sql, talk, user, writing


def picture(seed, size=30_000, caption="look at this"):
    url = "data:image/png;base64," + base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return [{"type": "text", "text": caption}, {"type": "image_url", "image_url": {"url": url}}]


def prose(seed, size):
    rng = random.Random(seed)
    return " ".join(f"word{rng.randrange(3000)}" for _ in range(size // 9))


def share_prompt(home, session, prompt):
    digest = hashlib.sha256(prompt.encode()).hexdigest()
    sql(home, "INSERT OR IGNORE INTO system_prompts VALUES (?, ?)", digest, prompt)
    sql(home, "UPDATE sessions SET system_prompt_hash = ? WHERE id = ?", digest, session)


def add_bulk(home):
    """`big` gains an archived and a live picture and a shared prompt; `middle` an inline prompt."""
    with writing(home) as writer:
        writer.append(
            "big",
            [
                user(picture(1), timestamp=1.8e9),
                assistant("Seen.", reasoning="hm", timestamp=1.8e9 + 1),
            ],
        )
        for _ in range(2):
            writer.compact("big", writer.live("big"))
        writer.append(
            "big", [user(picture(2), timestamp=1.8e9 + 2), assistant("Also.", timestamp=1.8e9 + 3)]
        )
        writer.compact("big", [row for row in writer.live("big") if row["content"] != picture(1)])
    share_prompt(home, "big", prose(1, 9000))
    sql(home, "UPDATE sessions SET system_prompt = ? WHERE id = 'middle'", prose(2, 9000))


def add_doubled_session(home):
    rows = [
        row | {"timestamp": LONG_AGO + at + lag}
        for at, row in enumerate(talk(90))
        for lag in (0, 0.03)
    ]
    add_session(home, "doubled", rows)


def put_file(home, path, size=1000, days_old=30):
    file = home.folder / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(bytes(size))
    os.utime(file, (time.time() - days_old * DAY,) * 2)
    return file


def add_clutter(home):
    put_file(home, "logs/agent.log.1")
    for path in ("logs/errors.log.1", "sessions/request_dump_gone_1.json", "cache/images/a.png"):
        put_file(home, path)


def write_policy(home, text):
    home.our_folder.mkdir(exist_ok=True)
    (home.our_folder / "upkeep.yaml").write_bytes(text.encode() if isinstance(text, str) else text)


def write_full_policy(home):
    add_bulk(home)
    write_policy(home, "slim: true\ndelete: {title: middle}\nfiles: true\nundo_older_than: 30d\n")
