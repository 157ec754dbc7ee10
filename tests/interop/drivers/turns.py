"""Seeded, synthetic turns for the mock model to play. Its only tool is read_file."""

import base64
import io
import json

WORDS = [
    "store", "index", "row", "page", "cache", "lock", "queue", "retry",
    "socket", "parser", "token", "buffer", "schema", "thread", "value", "error",
]  # fmt: skip


def prose(rng, characters):
    words = []
    for _ in range(characters // 6 + 1):
        word = rng.choice(WORDS)
        if rng.random() < 0.2:
            word += str(rng.randrange(99))
        words.append(word)
    return " ".join(words)


def script_turn(rng, folder, with_image=False):
    """Returns the user's message and the model's replies. The files they read go in `folder`."""
    request = prose(rng, rng.randint(20, 400))
    replies = []
    for _ in range(rng.randint(0, 3)):
        calls = [_read_a_new_file(rng, folder, index) for index in range(rng.choice((1, 1, 1, 2)))]
        reasoning = prose(rng, rng.randint(50, 900))
        replies.append({"content": "", "tool_calls": calls, "reasoning_content": reasoning})
    answer = prose(rng, rng.randint(80, 1500))
    replies.append({"content": answer, "reasoning_content": prose(rng, rng.randint(50, 400))})
    if with_image:
        request = [
            {"type": "text", "text": request},
            {"type": "image_url", "image_url": {"url": _image_url(rng)}},
        ]
    return request, replies


def _read_a_new_file(rng, folder, index):
    name = f"{rng.getrandbits(48):012x}"
    size = min(60_000, int(rng.lognormvariate(8.2, 1.1)) + 80)
    lines = [prose(rng, 70) + "\n" for _ in range(size // 75)]
    (folder / f"{name}.txt").write_text("".join(lines))
    function = {"name": "read_file", "arguments": json.dumps({"path": f"{name}.txt"})}
    return {"index": index, "id": f"call_{name}", "type": "function", "function": function}


def _image_url(rng):
    from PIL import Image  # comes with Hermes

    png = io.BytesIO()
    Image.frombytes("RGB", (64, 64), rng.randbytes(64 * 64 * 3)).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
