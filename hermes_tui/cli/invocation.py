"""What commands share: the home that the top-level options name, and common options."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

import click

from hermes_tui.cli.output import wait_for, warn
from hermes_tui.errors import DamagedError, HermesTuiError, InputError, StoreError
from hermes_tui.home.gateway import left_stopped
from hermes_tui.home.locate import Home, find_home, profile_home
from hermes_tui.progress import Progress
from hermes_tui.store.session_db import Store
from hermes_tui.units import parse_count
from hermes_tui.workspace import Workspace

T = TypeVar("T")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
all_profiles_option = click.option("--all-profiles", is_flag=True, help="In every profile.")


class Count(click.ParamType[int]):
    name = "N"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> int:
        try:
            return parse_count(str(value))
        except InputError as error:
            self.fail(str(error), param, ctx)


def names_a_store() -> bool:
    options = click.get_current_context().find_root().params
    return any(options.get(name) is not None for name in ("home", "profile", "db"))


def workspace(ctx: click.Context | None = None) -> Workspace:
    options = (ctx or click.get_current_context()).find_root().params
    folder, profile = options.get("home"), options.get("profile")
    if options.get("db") is not None:
        home = Home.around(options["db"])
    elif folder is None:
        home = find_home(profile)
    elif profile is None:
        home = Home.at(folder)
    else:
        home = profile_home(Home.at(folder).root, profile)
    return Workspace(home, bool(options.get("read_only")))


def despite_damage(read: Callable[[Store], T], store: Store | None = None) -> T:
    """If `read` meets a damaged page, it is called again on a copy of what can be read."""
    store = store or workspace().store
    try:
        return read(store)
    except DamagedError as damage:
        from hermes_tui.store.salvage.readable_copy import ReadableCopy

        progress = Progress()
        copy = wait_for(ReadableCopy.of(store.path, damage, progress), progress)
        with closing(copy):
            warn(f"{copy.notice} {damage.hint}")
            return read(copy.store)


def in_each_profile(read: Callable[[str, Store], T], *, all_profiles: bool) -> list[T]:
    """`read` gets a profile's name and its store. Of several, one that fails is only a warning."""
    opened = workspace()
    homes = opened.home.profiles() if all_profiles else [opened.home]
    results = []
    for home in homes:
        store = Workspace(home, opened.read_only).store
        try:
            results.append(despite_damage(partial(read, home.profile), store))
        except StoreError as error:
            if len(homes) == 1:
                raise
            warn(f"The profile {home.profile} is left out. {error}")
    return results


def warn_of_a_stopped_gateway() -> None:
    with suppress(HermesTuiError):  # the command itself says what is wrong with the home
        opened = workspace()
        start = left_stopped(opened.home, read_only=opened.read_only)
        if start is not None:
            warn(f"A job stopped the gateway, and it is still stopped. Start it with: {start}")
