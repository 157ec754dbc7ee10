"""Run Hermes's real messaging gateway for some turns of one chat, against the mock model.

Run it with the Python of a Hermes install (0.20.6 or later):

    python gateway_store.py HOME [--turns 30] [--prune-tokens 12000] [--wait] ...

The chat platform is a stand-in in memory. The gateway holds the store open throughout and prints
the number of each turn that it has finished, so a job can be run beside it.
"""

import argparse
import asyncio
import os
import random
import sys
from pathlib import Path

import mock_model
from turns import script_turn


def new_gateway(home):
    import hermes_cli.tools_config
    from toolsets import create_custom_toolset

    create_custom_toolset("reading", "Read files", ["read_file"])
    hermes_cli.tools_config._get_platform_tools = lambda *_, **__: {"reading"}
    from gateway.config import GatewayConfig, Platform, PlatformConfig
    from gateway.platforms.base import BasePlatformAdapter, SendResult
    from gateway.run import GatewayRunner

    class Chat(BasePlatformAdapter):
        async def connect(self, **_):
            return True

        async def disconnect(self):
            pass

        async def send(self, *_, **__):
            return SendResult(success=True, message_id="1")

        async def get_chat_info(self, _):
            return {"name": "chat", "type": "dm"}

    gateway = GatewayRunner(GatewayConfig(sessions_dir=home / "sessions"))
    gateway.adapters[Platform.TELEGRAM] = Chat(PlatformConfig(enabled=True), Platform.TELEGRAM)
    return gateway


async def chat(options, model):
    """Returns the exit status."""
    gateway = new_gateway(options.home)
    from gateway.config import Platform
    from gateway.session import SessionSource

    try:
        from gateway.platforms.event import MessageEvent
    except ImportError:  # its place in earlier releases
        from gateway.platforms.base import MessageEvent

    for number in range(options.turns):
        request, model.replies = script_turn(random.Random(f"{options.seed}/{number}"), Path.cwd())
        source = SessionSource(
            platform=Platform.TELEGRAM, chat_id="1", user_id="1", user_name="user"
        )
        event = MessageEvent(text=request, message_id=str(100 + number), source=source)
        answer = await gateway._handle_message(event)
        if model.replies:
            print(f"turn {number} failed: {answer}", file=sys.stderr, flush=True)
            return 1
        print(number, flush=True)
        if options.wait:
            await asyncio.to_thread(sys.stdin.readline)
        await asyncio.sleep(options.pause)
    return 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("home", type=lambda text: Path(text).resolve())
    add("--turns", type=int, default=30)
    add("--prune-tokens", type=int, default=12_000, help="compression.proactive_prune_tokens")
    add("--pause", type=float, default=0, help="seconds between turns")
    add("--wait", action="store_true", help="after each turn, wait for a line on standard input")
    add("--cache", action="store_true", help="report cached tokens, as most providers do")
    add("--seed", type=int, default=1)
    options = parser.parse_args()

    options.home.mkdir(parents=True, exist_ok=True)
    model = mock_model.start(options.home, "gateway", options.prune_tokens, options.cache)
    os.environ["TELEGRAM_ALLOWED_USERS"] = "1"
    status = asyncio.run(chat(options, model))
    os._exit(status)  # the gateway's threads would keep the process alive


if __name__ == "__main__":
    main()
