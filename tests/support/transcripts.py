"""Seeded transcripts and settings that reach every pass and exemption of the prune."""

import json

from hermes_tui.context.calibration import Scale
from hermes_tui.context.entries import Describer
from hermes_tui.context.replay import Recorded, Recording, Step
from hermes_tui.context.thresholds import Thresholds
from tests.support.building import assistant, tool_round, user

_PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 50}}


def _result(rng):
    size = rng.choice([20, 199, 200, 201, 700, 2000, 2001, 5200, 8000, 8001, 15_000])
    text = (
        f"{rng.randrange(rng.choice([3, 10**6]))} {rng.choice(['plain', 'plain', '数据', 'é'])}\n"
        * size
    )[:size]
    return rng.choices(
        [
            text,
            json.dumps({"output": text, "exit_code": 1, "error": "it broke"}),
            [{"type": "text", "text": text[:300]}, _PICTURE],
            f"[terminal] ran before ({size} chars)",
        ],
        [12, 2, 2, 1],
    )[0]


def random_transcript(rng, turns=None):
    """No todo results, which are where we differ from Hermes on purpose."""
    messages = [{"role": "system", "content": "Be brief."}] * (rng.random() < 0.3)
    if rng.random() < 0.15:
        messages.append(assistant("[CONTEXT SUMMARY]: earlier work"))
    for _ in range(turns or rng.randint(4, 14)):
        messages.append(
            user(rng.choice(["continue", "use the deploy skill", "数据库为什么这么大"]))
        )
        for _ in range(rng.randint(0, 3)):
            tool = rng.choice(["terminal", "read_file", "web_extract", "skill_view", "mystery"])
            rounds = [
                tool_round(
                    f"c{len(messages)}_{n}",
                    _result(rng),
                    tool,
                    name=rng.choice(["deploy", "lint"]),
                    path="a",
                )
                for n in range(rng.choice([1, 1, 3]))
            ]
            calls = [call["tool_calls"][0] for call, _ in rounds]
            messages += [
                assistant("", tool_calls=calls, reasoning="hmm " * 9),
                *(result for _, result in rounds),
            ]
        messages.append(assistant("done " * rng.randint(1, 99)))
    return messages[: len(messages) - rng.randrange(2)]


def random_settings(rng):
    return Thresholds(
        trigger=rng.choice([1, 1, 3000, 20_000]),
        min_result_chars=rng.choice([200, 2000, 8000]),
        min_reclaim_tokens=rng.choice([0, 0, 1000, 4096]),
        protect_last=rng.choice([0, 1, 4, 20]),
        protect_first=rng.choice([0, 3, 9]),
    )


def recording_of(messages):
    """For a provider that counts tokens exactly as Hermes estimates them."""
    steps, added = [], []
    for entry in map(Describer(), messages):
        if entry.role == "assistant":
            steps.append(Step(added))
            added = []
        added.append(Recorded(entry, entry.tokens))
    return Recording(steps, Scale(fixed=0))
