"""The footer: the keys that matter here. Textual's own mounts a widget for each key, which slows the first screen."""

from textual import events
from textual.binding import ActiveBinding
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from hermes_tui.ui.theme import content


class KeyLine(Widget):
    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        by_action: dict[str, ActiveBinding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show and active.enabled:
                by_action.setdefault(active.binding.action, active)
        return Content(" ").join(map(self._label, by_action.values()))

    def _label(self, active: ActiveBinding) -> Content:
        key = active.binding
        label = content(" ", (self.app.get_key_display(key), "bold accent"), f" {key.description}")
        return label.stylize(Style.from_meta({"key": key.key}))

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)
