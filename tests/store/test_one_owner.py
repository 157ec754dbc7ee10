"""`store/hermes/` alone knows Hermes's format."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hermes_tui
from hermes_tui.store.hermes.columns import MESSAGES, REASONING
from tests.support import damage, oracle
from tests.support.building import add_session, assistant, sql, user, writing

PACKAGE = Path(hermes_tui.__file__).parent
RAW_FACTS = {"schema", "message_columns", "session_columns", "ledger_columns"}

NEW_LINE = '    Column("reasoning_summary", "TEXT", Release.CURRENT, Role.REASONING),\n'
RUN_COMMANDS = """
import json, sys
from click.testing import CliRunner
from hermes_tui.cli import main
for line in sys.stdin:
    result = CliRunner().invoke(main, json.loads(line), catch_exceptions=False)
    print(json.dumps([result.exit_code, result.stdout]), flush=True)
"""


def probes_in(source):
    """The lines that test the schema for a name, or that list the reasoning columns."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
            among = node.comparators[0]
            if isinstance(among, ast.Attribute) and among.attr in RAW_FACTS:
                yield node.lineno
        elif isinstance(node, ast.Tuple | ast.List | ast.Set):
            names = {each.value for each in node.elts if isinstance(each, ast.Constant)}
            if names >= set(REASONING):
                yield node.lineno


def test_no_other_file_probes_the_format():
    assert list(probes_in('"pinned" in conn.features.session_columns')) == [1]
    probes = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if path.parent != PACKAGE / "store" / "hermes"
        for line in probes_in(path.read_text("utf-8"))
    ]
    assert probes == [], "Ask `Features` a named question instead."


@pytest.fixture
def taught(tmp_path):
    """Runs commands on a copy of the package that has one more line in its table of columns."""
    copy = shutil.copytree(PACKAGE, tmp_path / "taught" / "hermes_tui")
    table = copy / "store" / "hermes" / "columns.py"
    end_of_messages = ")\n\nSESSIONS = ("
    source = table.read_text("utf-8")
    table.write_text(source.replace(end_of_messages, NEW_LINE + end_of_messages), "utf-8")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", RUN_COMMANDS], cwd=copy.parent, **pipes) as child:

        def ask(home, *words):
            command = ["--home", str(home.folder), *words, "--json"]
            print(json.dumps(command), file=child.stdin, flush=True)
            status, printed = json.loads(child.stdout.readline())
            assert status == 0, printed
            return json.loads(printed)

        yield ask


def in_hermess_order(home):
    """Our own stores have their small columns first, and a rescue goes by Hermes's order."""
    declared = ", ".join(f"{column.name} {column.declaration}" for column in MESSAGES)
    ((definitions,),) = sql(
        home,
        """SELECT group_concat(sql, ';') FROM sqlite_master
           WHERE tbl_name = 'messages' AND type <> 'table'""",
    )
    script = f"DROP TABLE messages; CREATE TABLE messages ({declared}); {definitions}"
    damage.run_script(home, script)


def test_a_new_reasoning_column_is_one_line(empty, taught):
    in_hermess_order(empty)
    sql(empty, "ALTER TABLE messages ADD COLUMN reasoning_summary TEXT")
    thought = "Let me think about walruses. " * 4000
    add_session(empty, "s", [user("question"), assistant("answer", reasoning_summary=thought)])
    with writing(empty) as writer:
        for _ in range(4):
            writer.compact("s", writer.live("s"))
    answers = [row["id"] for row in oracle.table(empty) if row["role"] == "assistant"]
    other = thought.replace("walruses", "penguins")
    sql(empty, "UPDATE messages SET reasoning_summary = ? WHERE id = ?", other, answers[2])
    assert taught(empty, "check")["problems"] == []

    # Sized.
    (session,) = taught(empty, "list")
    assert session["bytes"] == 5 * len("question" + "answer" + thought)

    # Compared.
    assert taught(empty, "reclaim", "--yes")["rows"] > 0
    thoughts = sql(empty, "SELECT reasoning_summary FROM messages WHERE role = 'assistant'")
    assert thoughts == [(thought,), (other,), (thought,)]

    # Slimmed, and brought back.
    messages = oracle.table(empty)
    taught(empty, "slim", "--yes")
    assert sql(empty, "SELECT count(reasoning_summary) FROM messages WHERE NOT active") == [(0,)]
    taught(empty, "undo", "--yes")
    assert oracle.table(empty) == messages

    # Rescued, without the definition of its table.
    schema = damage.pages_of(empty, "sqlite_schema") + damage.pages_of(empty, "sqlite_master")
    damage.overwrite(empty, schema)
    taught(empty, "rescue", "--install", "--yes")
    assert oracle.table(empty) == messages
