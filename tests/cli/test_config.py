import os
import stat

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_tui.errors import ConfigError
from hermes_tui.home import yaml_edit
from hermes_tui.home.config import Config
from hermes_tui.home.settings import TRIGGER
from tests.support.running import ask, invoke, output, refusal

NAME = "proactive_prune_tokens"
# In each, @ stands for the value.
FORMS = {
    "commented": f"# top\ncompression:   # why\n  # about\n  {NAME}: @   # 0 = off\n\nother: no\n",
    "crlf": f"a: 1\r\ncompression:\r\n  {NAME}: @\r\n",
    "old mac": f"a: 1\rcompression:\r  {NAME}: @\r",
    "bom": f"\ufeffcompression:\r\n  {NAME}: @\r\n",
    "no last newline": f"compression:\n  {NAME}: @",
    "deep indent": f"compression:\n       enabled:    yes\n       {NAME}:    @\n",
    "all indented": f"  compression:\n   {NAME}: @\n",
    "quoted keys": f"'compression':\n  \"{NAME}\": @\n",
    "flow": f"compression: {{enabled: true, {NAME}: @}}\n",
    "json": f'{{"compression": {{"{NAME}": @}}}}',
    "document marks": f"%YAML 1.1\n---\ncompression:\n  {NAME}: @\n...\n",
    "wide text": f"name: 数据库 🚀\ncompression:\n  {NAME}: @ # é\n",
    "next line": f"compression:\n  {NAME}:\n    @\n",
    "same key elsewhere": (
        f"x:\n  {NAME}: 5\nnote: |\n  compression:\n    {NAME}: 6\ncompression:\n  {NAME}: @\n"
    ),
}


def save(home, text):
    home.config.write_bytes(text.encode())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("written", ["12000", "12_000", "'12000'", '"12000"', "12000.0", "0x2ee0"])
def test_a_save_changes_only_the_bytes_of_the_value(empty, form, written):
    save(empty, FORMS[form].replace("@", written))
    assert ask(empty, "config", "get", TRIGGER)["value"] == 12000
    output(empty, "config", "set", TRIGGER, "48k")
    assert empty.config.read_bytes() == FORMS[form].replace("@", "48000").encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "compression:\n  @\n"),
        ("# only a comment", "# only a comment\ncompression:\n  @\n"),
        ("a:\r\n    b: 1\r\n", "a:\r\n    b: 1\r\ncompression:\r\n    @\r\n"),
        ("compression:  # empty\nb: 1\n", "compression:  # empty\n  @\nb: 1\n"),
        ("compression: ~\n", "compression:\n  @\n"),
        ("compression: {}\n", "compression: {@}\n"),
        ("compression:\n   enabled: on\n", "compression:\n   @\n   enabled: on\n"),
        (f"compression:\n  {NAME}:\n", "compression:\n  @\n"),
        ("a: 1\n...\n", "a: 1\ncompression:\n  @\n...\n"),
    ],
)
def test_a_missing_key_or_block_is_added(empty, before, after):
    save(empty, before)
    output(empty, "config", "set", TRIGGER, "7")
    assert empty.config.read_bytes().decode() == after.replace("@", f"{NAME}: 7")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.dictionaries(
        st.sampled_from(["compression", "sessions", "model"]),
        st.dictionaries(
            st.sampled_from([NAME, "a", "b"]), st.none() | st.integers() | st.text("ab :#\n'é")
        ),
    ),
    st.booleans(),
    st.integers(2, 6),
)
def test_an_edit_changes_no_other_value(data, flow, indent):
    text = yaml.safe_dump(data, default_flow_style=flow, indent=indent, allow_unicode=True)
    expected = yaml.safe_load(text)
    edited = yaml_edit.with_value(text, "compression", NAME, "5")
    assert yaml.safe_load(edited) == expected | {
        "compression": expected.get("compression", {}) | {NAME: 5}
    }


@pytest.mark.parametrize(
    ("name", "written", "used", "warns"),
    [
        (NAME, "48k", 0, True),
        (NAME, "-5", 0, True),
        (NAME, "on", 0, True),
        (NAME, "1.5", 0, True),
        (NAME, "010", 8, False),
        ("proactive_prune_min_result_chars", "0", 8000, True),
        ("proactive_prune_min_result_chars", "50", 200, True),
        ("proactive_prune_min_reclaim_tokens", "", 4096, True),
    ],
)
def test_get_shows_the_value_that_hermes_uses(empty, name, written, used, warns):
    save(empty, f"compression:\n  {name}: {written}\n")
    result = invoke("--home", empty.folder, "config", "get", f"compression.{name}")
    assert (result.stdout, f"as {used}" in result.stderr) == (f"{used}\n", warns)


def test_a_trigger_of_48_tokens_is_questioned(empty):
    result = invoke("--home", empty.folder, "config", "set", TRIGGER, "48")
    assert "Did you mean 48,000?" in result.stderr
    output(empty, "config", "set", TRIGGER, "48,000")
    assert ask(empty, "config", "get", TRIGGER)["warning"] is None


def test_a_key_that_lost_its_indent_is_pointed_out(empty):
    save(empty, f"compression:\n{NAME}: 5\n")
    assert "belongs under `compression:`" in ask(empty, "config", "get", TRIGGER)["warning"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"compression: [1\n", "broken YAML"),
        (b"compression:\n\tenabled: true\n", "tab on line 2"),
        (b"compression:\n  a: 1\n  a: 2\n", "duplicate key 'a' on lines 2 and 3"),
        (b"compression: 5\n", "where keys belong"),
        (b"- a\n", "top level"),
        (b"# caf\xe9\n", "not UTF-8"),
        ("a: 1\n".encode("utf-16"), "not UTF-8"),
        (b"a: " + b"[" * 5000, "nested more than 64"),
        (b"#" * 1_000_001, "limit of 1.0 MB"),
        (
            b"a0: &a0 [1]\n"
            + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)),
            "expands",
        ),
        (f"x: &v 1\ncompression:\n  {NAME}: *v\n".encode(), "anchor or alias"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_config_is_named_and_left_alone(empty, data, cause):
    empty.config.write_bytes(data)
    assert cause in refusal(empty, "config", "set", TRIGGER, "5")
    assert empty.config.read_bytes() == data


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (TRIGGER, "-5", "negative"),
        (TRIGGER, "lots", "not a whole number"),
        (TRIGGER, "48.000", "not a whole number"),
        (TRIGGER, "9" * 15, "too large"),
        ("sessions.auto_prune", "maybe", "true or false"),
        ("compression.proactive_prune_token", "1", f"Did you mean {TRIGGER}"),
        ("model.default", "x", "hermes config"),
    ],
)
def test_a_bad_value_is_named_and_not_saved(empty, key, value, cause):
    assert cause in refusal(empty, "config", "set", key, value)
    assert not empty.config.exists()


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_save_keeps_the_link_and_the_mode(empty, tmp_path):
    target = tmp_path / "dotfiles.yaml"
    target.write_text("a: 1\n")
    target.chmod(0o640)
    empty.config.symlink_to(target)
    output(empty, "config", "set", "sessions.auto_prune", "off")
    assert empty.config.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (
        "a: 1\nsessions:\n  auto_prune: false\n",
        0o640,
    )


def test_an_edit_made_meanwhile_is_not_overwritten(home):
    edit = Config.load(home.config).edit({TRIGGER: 1})
    save(home, "theirs: 1\n")
    with pytest.raises(ConfigError, match="edited meanwhile"):
        edit.save()
    assert home.config.read_text() == "theirs: 1\n"
    assert sorted(path.name for path in home.folder.iterdir()) == ["config.yaml", "state.db"]


def test_a_dry_run_and_read_only_save_nothing(home):
    before = home.config.read_bytes()
    assert (
        ask(home, "config", "set", TRIGGER, "1", "--dry-run")["diff"][1]
        == f"+  {NAME}: 1  # 0 = off"
    )
    assert "--read-only" in refusal(home, "--read-only", "config", "set", TRIGGER, "1")
    assert home.config.read_bytes() == before


def test_switching_the_prune_on_warns_of_the_old_path(empty):
    assert "hermes update" in invoke("--home", empty.folder, "config", "set", TRIGGER, "1").stderr


@pytest.mark.parametrize("origin", ["the managed config", "the environment", ".env"])
def test_a_value_from_elsewhere_is_shown_with_its_origin_and_no_other_variable(
    empty, tmp_path, monkeypatch, origin
):
    empty.config.write_text(f"compression:\n  {NAME}: ${{env:LIMIT}}\n")
    monkeypatch.setenv("LIMIT", "7" if origin == "the environment" else "1")
    monkeypatch.setenv("SECRET", "hunter2")
    (empty.folder / ".env").write_text("SECRET=hunter2\n" + "LIMIT='7'\n" * (origin == ".env"))
    if origin == "the managed config":
        (tmp_path / "config.yaml").write_text(f"compression:\n  {NAME}: 7\n")
        monkeypatch.setenv("HERMES_MANAGED_DIR", str(tmp_path))
        assert "overrides yours" in refusal(empty, "config", "set", TRIGGER, "9")
    found = ask(empty, "config", "get", TRIGGER)
    assert (found["value"], origin in found["source"]) == (7, True)
    assert "hunter2" not in output(empty, "config", "get", "--json")
