"""A mock of an OpenAI-style model on the loopback address, and the confinement of Hermes to it.

Each request is logged as a line of HOME.work/requests.jsonl, with these keys:

    session, messages   whose request it is, and how many messages it has
    main                true for a call of the loop, false for a summary or a title
    prompt_tokens       a quarter of its characters; `fixed_tokens` of them are tools and system
    cached_tokens       what a provider's prompt cache would have held, if the cache is on
    results             the length of each tool result, by the id of its call
    digest              equal for two requests with the same messages after the system prompt
"""

import json
import os
import random
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from turns import prose

MODEL = "mock-model"
KEY = "dummy-key"
CHARACTERS_PER_TOKEN = 4
FILLER = {"content": prose(random.Random(0), 2400)}
CONFIG = """\
model:
  default: {model}
  provider: custom
  base_url: ${{MOCK_URL}}
  api_key: {key}
  context_length: 1000000
  supports_vision: true
compression:
  enabled: true
  proactive_prune_tokens: {prune_tokens}
"""


def tokens_of(value):
    return len(json.dumps(value)) // CHARACTERS_PER_TOKEN


class MockModel(ThreadingHTTPServer):
    """Answers the loop from `replies`, and its side requests with filler."""

    def __init__(self, session, log, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = []
        self.requests = []  # only those of the loop
        self._session = session
        self._log = log
        self._cache = cache

    def answer(self, request):
        """Returns the reply, and the usage to report with it."""
        is_main = bool(request.get("tools"))
        reply = FILLER
        if is_main and self.replies:
            reply = self.replies.pop(0)

        system, *messages = request["messages"]
        fixed_tokens = tokens_of([request.get("tools"), system])
        prompt_tokens = fixed_tokens + tokens_of(messages)
        cached_tokens = 0
        if is_main:
            cached_tokens = self._cached_tokens(request, fixed_tokens)
            self.requests.append(request)

        results = [message for message in messages if message["role"] == "tool"]
        entry = {
            "session": self._session,
            "main": is_main,
            "messages": len(request["messages"]),
            "prompt_tokens": prompt_tokens,
            "fixed_tokens": fixed_tokens,
            "cached_tokens": cached_tokens,
            "results": {result["tool_call_id"]: len(result["content"]) for result in results},
            "digest": zlib.crc32(json.dumps(messages).encode()),
        }
        with self._log.open("a") as log:
            print(json.dumps(entry), file=log)

        usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": tokens_of(reply),
            "total_tokens": prompt_tokens + tokens_of(reply),
            "prompt_tokens_details": {"cached_tokens": cached_tokens},
        }
        return {"role": "assistant", **reply}, usage

    def _cached_tokens(self, request, fixed_tokens):
        """A prompt cache holds the messages with which the request before began too."""
        if not self._cache or not self.requests:
            return 0
        same = []
        for now, before in zip(request["messages"], self.requests[-1]["messages"], strict=False):
            if json.dumps(now) != json.dumps(before):
                break
            same.append(json.dumps(now))
        if not same:
            return 0
        return fixed_tokens + len(", ".join(same[1:])) // CHARACTERS_PER_TOKEN


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send("{}", status=404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):
            self._send("{}", status=404)
            return

        reply, usage = self.server.answer(request)
        head = {"id": "mock", "created": 0, "model": MODEL}
        end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
        if request.get("stream"):
            chunks = [
                {**head, "choices": [{"index": 0, "delta": reply}]},
                {**head, "choices": [{**end, "delta": {}}], "usage": usage},
            ]
            events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
            self._send(events + "data: [DONE]\n\n", "text/event-stream")
        else:
            self._send(json.dumps({**head, "choices": [{**end, "message": reply}], "usage": usage}))

    def _send(self, text, content_type="application/json", status=200):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKING_UP = (
    "socket.getaddrinfo",
    "socket.gethostbyname",
    "socket.gethostbyaddr",
    "socket.getnameinfo",
)
_STARTING = ("subprocess.Popen", "os.exec", "os.posix_spawn")


def confine(address, log):
    """From here on, refuse every peer but `address`, and every program but read_file's shell."""
    host, _port = address

    def check(event, arguments):
        if event in _SENDING:
            target = arguments[1]
            is_allowed = target in (address, None)
        elif event in _LOOKING_UP:
            target = arguments[0]
            is_allowed = target == host
        elif event in _STARTING:
            target = arguments[0]
            is_allowed = Path(os.fsdecode(target)).name == "bash"
        elif event == "os.system":
            target = arguments[0]
            is_allowed = False
        else:
            return
        if not is_allowed:
            with log.open("a") as file:
                print(event, target, file=file)
            raise PermissionError(f"The test driver refuses {event} {target}")

    sys.addaudithook(check)


def start(home, session, prune_tokens, cache=False):
    """Start the mock, point a clean environment and the config at it, and confine this process."""
    work = Path(f"{home}.work")
    work.mkdir(exist_ok=True)
    os.chdir(work)
    model = MockModel(session, work / "requests.jsonl", cache)
    threading.Thread(target=model.serve_forever, daemon=True).start()

    os.environ.clear()
    os.environ.update(
        HERMES_HOME=str(home),
        HOME=str(work),
        TMPDIR=str(work),
        PATH="/usr/bin:/bin",
        LANG="C.UTF-8",
        MOCK_URL=model.url,
        OPENAI_API_KEY=KEY,
        HERMES_DISABLE_LAZY_INSTALLS="1",
    )
    sys.dont_write_bytecode = True
    config = home / "config.yaml"
    if not config.exists():
        config.write_text(CONFIG.format(model=MODEL, key=KEY, prune_tokens=prune_tokens))
    confine(model.server_address, work / "refused.log")
    return model
