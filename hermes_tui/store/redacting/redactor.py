"""Take a secret out of a row, wherever that row is kept."""

from typing import Any

from hermes_tui.store.hermes.columns import JSON_COLUMNS, PLAIN_KEY
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.redacting.secret import Secret
from hermes_tui.store.slimming.images import has_slimmed_image
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.messages import display_identity
from hermes_tui.store.tables.session_flags import LONGEST_TITLE


class Redactor:
    def __init__(self, secret: Secret, features: Features, cold: ColdStorage) -> None:
        self.secret = secret
        self._features = features
        self._cold = cold

    def changes_to(self, row: Raw) -> Raw:
        """New values for the columns that hold the secret, and for those that follow from them."""
        changes = {}
        for column, value in row.items():
            redacted = self._value(value, must_stay_json=column in JSON_COLUMNS)
            if redacted != value:
                changes[column] = redacted
        if isinstance(changes.get("title"), bytearray):
            title = changes["title"].decode("utf-8", "replace")
            changes["title"] = bytearray(title[:LONGEST_TITLE].encode())
        if row.get("display_identity") is not None and not changes.keys().isdisjoint(PLAIN_KEY):
            changes["display_identity"] = display_identity(self._features, row | changes)
        if "content" in changes and has_slimmed_image(row["content"]) and self._cold.path.exists():
            # Its images are filed under the content. This is on disk before the row changes.
            self._cold.file_again_under(row["content"], changes["content"])
            self._cold.commit()
        return changes

    def _value(self, value: Any, *, must_stay_json: bool = False) -> Any:
        if isinstance(value, bytes | bytearray) and self.secret.is_in(value):
            return type(value)(
                self.secret.removed_from(bytes(value), must_stay_json=must_stay_json)
            )
        if isinstance(value, str):  # in the header of a record, as are the next two
            return self.secret.removed_from(value.encode("utf-8", "replace")).decode()
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        return value
