"""The first turns of the demo's largest session, written out. They are synthetic too."""

from typing import NamedTuple


class Step(NamedTuple):
    thought: str
    tool: str
    arguments: dict[str, str]
    result: str


class Turn(NamedTuple):
    request: str
    steps: tuple[Step, ...]
    answer: str


_ROUNDING = '''"""Totals of an invoice."""

def total_cents(lines, tax_rate):
    net = sum(int(line.price * 100) for line in lines)
    return net + int(net * tax_rate)
'''

_BEFORE = """    net = sum(int(line.price * 100) for line in lines)
    return net + int(net * tax_rate)"""
_AFTER = """    net = sum(Decimal(str(line.price)) for line in lines)
    return round(net * (1 + tax_rate) * 100)"""

BILLING_STORY = (
    Turn(
        "Why is the March invoice for the bakery one cent short?",
        (
            Step(
                "A single cent points to rounding. "
                "I should read how the total is built before I guess.",
                "read_file",
                {"path": "src/billing/totals.py"},
                _ROUNDING,
            ),
        ),
        "It truncates each line **before** it adds tax. "
        "`19.99 * 100` is `1998.999…` as a float, and `int` cuts that to 1998.\n\n"
        "```python\nnet = sum(int(line.price * 100) for line in lines)\n```\n\n"
        "Decimals, rounded once at the end, would fix it. Shall I change it?",
    ),
    Turn(
        "Yes, and tell me how many old invoices were affected.",
        (
            Step(
                "First the fix, then a dry run over last year's invoices.",
                "patch",
                {"path": "src/billing/totals.py", "old_string": _BEFORE, "new_string": _AFTER},
                '{"success": true}',
            ),
            Step(
                "Now compare the old totals with the new ones.",
                "terminal",
                {"command": "python -m billing.audit --year 2025 --dry-run"},
                '{"output": "checked 4,212 invoices\\n311 differ by 1 cent\\n9 differ by 2 cents", '
                '"exit_code": 0}',
            ),
        ),
        "Fixed, with a test for that very invoice. Last year:\n\n"
        "| Short by | Invoices | In all |\n|---|--:|--:|\n"
        "| 1 cent | 311 | $3.11 |\n| 2 cents | 9 | $0.18 |\n\n"
        "All are in the customers' favour, so I would leave them.",
    ),
)
