"""The tokenizer that a user compiles for Hermes's CJK search index."""

from pathlib import Path

from hermes_tui.errors import ConfigError
from hermes_tui.home.locate import Home
from hermes_tui.home.variables import expand


def hermes_loads_it(home: Home) -> bool:
    from hermes_tui.home.config import Config  # not before it is needed: YAML is slow to import

    try:
        setting = Config.load(home.config).get("sessions.cjk_fts").value
    except ConfigError:
        setting = True
    if str(setting).strip().lower() in ("0", "false", "off", "no"):
        return False
    elsewhere = expand("${HERMES_FTS5_CJK_SO}", [home.folder / ".env"])
    if elsewhere.origins and elsewhere.text:
        return Path(elsewhere.text).expanduser().exists()
    return (home.folder / "lib" / "libfts5_cjk.so").exists()
