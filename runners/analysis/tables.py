"""Rows of results as files."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_IN_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
)


def markdown(rows: Iterable[dict[str, Any]]) -> str:
    table = list(rows)
    lines = [list(table[0]), ["---"] * len(table[0]), *(row.values() for row in table)]
    cells = [[str(cell).replace("|", r"\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in cells)


def write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows({key: _as_text(cell) for key, cell in row.items()} for row in rows)


def _as_text(cell: Any) -> Any:
    """A spreadsheet would execute text that begins as a formula does."""
    is_formula = isinstance(cell, str) and re.match(r"(?!-[\d.]+$)[-=+@\t\r]", cell)
    return f"'{cell}" if is_formula else cell


def latex(rows: Iterable[dict[str, Any]]) -> str:
    """A `tabular` for the booktabs package."""
    table = list(rows)
    head, *lines = (
        " & ".join(str(cell).translate(_IN_LATEX) for cell in line) + " \\\\\n"
        for line in [list(table[0]), *(row.values() for row in table)]
    )
    columns = "".join("l" if key in ("Task", "Group") else "r" for key in table[0])
    body = re.sub(r"(?<=[ (])-(?=\d)", "$-$", "".join(lines))
    ruled = f"\\toprule\n{head}\\midrule\n{body}\\bottomrule\n"
    return f"\\begin{{tabular}}{{{columns}}}\n{ruled}\\end{{tabular}}\n"


def with_interval(mean: float | None, low: float | None, high: float | None, style: str) -> str:
    if mean is None:
        return "none"
    return f"{mean:{style}}" + ("" if low is None else f" ({low:{style}} to {high:{style}})")


def verdict(finding: str, claims: Iterable[bool | None], evidence: str) -> dict[str, str]:
    """It holds if all its claims do. Each is as `estimates.is_above` gives it."""
    found = set(claims)
    holds = "**no**" if False in found else "undecided" if None in found else "yes"
    return {"Finding": finding, "Holds": holds, "Evidence": evidence}
