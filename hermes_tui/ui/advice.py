"""Advice is written once, for the command line. In the browser it names keys instead."""

import re

_COMMAND = r"`(?:hermes-tui )?(?:sessions )?{}`"
_KEYS_FOR_COMMANDS = {
    r"pass --(?:restart-gateway|assume-stopped)": "press H",
    "run " + _COMMAND.format("(?:repair|rescue)[^`]*"): "press F",
    "run " + _COMMAND.format("recover"): "press R",
    "run " + _COMMAND.format("reclaim"): "press r",
    "run " + _COMMAND.format("import"): "press I",
    "run " + _COMMAND.format("keep"): "press K",
    "with " + _COMMAND.format("repair"): "with F",
    _COMMAND.format("check"): "F",
    _COMMAND.format("undo --list"): "Undo, on Maintain,",
    _COMMAND.format("cold"): "Cold storage, on Maintain,",
    _COMMAND.format("restore ID"): "Cold storage, on Maintain,",
    _COMMAND.format("optimize --incremental"): "“Shrink while Hermes runs” on Maintain",
}


def with_keys(text: str) -> str:
    for command, keys in _KEYS_FOR_COMMANDS.items():
        for match in reversed(list(re.finditer(command, text, re.IGNORECASE))):
            replacement = keys
            if match[0][0].isupper():
                replacement = keys[0].upper() + keys[1:]
            text = text[: match.start()] + replacement + text[match.end() :]
    return text
