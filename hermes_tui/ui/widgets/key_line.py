"""The footer. Textual's own mounts a widget for each key, which slows the first screen."""

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from hermes_tui.ui.theme import content


class KeyLine(Widget):
    """The screen's keys on the left, as many as fit whole, and the app's on the right."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        of_screen: dict[str, Content] = {}  # by action, since several keys can share one
        of_app: dict[str, Content] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show and active.enabled:
                labels = of_app if active.node is self.app else of_screen
                labels.setdefault(active.binding.action, self._label(active.binding))

        right = Content.assemble(*of_app.values())
        room = max(self.size.width - right.cell_length, 0)
        left = Content()
        for label in of_screen.values():
            if left.cell_length + label.cell_length <= room:
                left += label
        return left.truncate(room, pad=True) + right

    def _label(self, binding: Binding) -> Content:
        key = self.app.get_key_display(binding)
        label = content(" ", (key, "bold accent"), f" {binding.description} ")
        return label.stylize(Style.from_meta({"key": binding.key}))

    def on_click(self, event: events.Click) -> None:
        key = event.style.meta.get("key")
        if key:
            self.app.simulate_key(key)
