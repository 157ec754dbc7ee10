"""Expected failures. Each says what happened and, where there is one, the next step."""


class HermesTuiError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.is_in_json = False  # whether the command's JSON has reported it already

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class InputError(HermesTuiError, ValueError):
    """A value that the caller gave cannot be used."""


class ConfigError(HermesTuiError):
    """config.yaml cannot be read or saved."""


class StoreError(HermesTuiError):
    """The store, or an undo file, cannot be read or written."""


class StoreBusyError(StoreError):
    """Another program holds a lock on the store."""


class DamagedError(StoreError):
    """Pages of the store cannot be read."""

    detail = ""  # in SQLite's words


class EmptyStoreError(StoreError):
    """The store's file is missing, or has no bytes."""


class NotAStoreError(StoreError):
    """The file is some other SQLite database."""


class ColdStorageError(StoreError):
    """Cold storage is gone or damaged."""


class HotJournalError(StoreError):
    """A writer died in mid-transaction, and only a read-write open can roll that back."""


class RefusedError(HermesTuiError):
    """The change would not be safe, so it was not made."""


class CheckFailedError(HermesTuiError):
    """A job found its own work wrong and rolled it back."""


class UnfinishedError(HermesTuiError):
    """A job did what it could, and some of its work is left. The hint says how to finish."""


class PruneRowUnresolvedError(HermesTuiError):
    """A pruned message cannot be tied to exactly one row that may be rewritten."""


class PruneRowStaleError(PruneRowUnresolvedError):
    """The row has changed, or left the live transcript, since the caller read it."""


def os_failure(error: OSError) -> HermesTuiError:
    if error.filename:
        return HermesTuiError(f"{error.strerror or error}: {error.filename}.")
    return HermesTuiError(f"{error}.")


def out_of_memory() -> HermesTuiError:
    return HermesTuiError(
        "Memory ran out, perhaps on one very large message. Nothing is lost.",
        "Allow hermes-tui more memory, and try again.",
    )
