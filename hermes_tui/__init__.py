"""Read and maintain the session store of Hermes Agent."""

from hermes_tui.errors import HermesTuiError, PruneRowStaleError, PruneRowUnresolvedError
from hermes_tui.store.session_db import PruneCommit, SessionDB

__version__ = "0.1.0"
__all__ = [
    "HermesTuiError",
    "PruneCommit",
    "PruneRowStaleError",
    "PruneRowUnresolvedError",
    "SessionDB",
]
