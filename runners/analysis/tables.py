"""Rows of results as files."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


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


def with_interval(middle: float, low: float | None, high: float | None, style: str) -> str:
    return f"{middle:{style}}" + ("" if low is None else f" ({low:{style}} to {high:{style}})")


def verdict(finding: str, holds: bool, evidence: str) -> dict[str, str]:
    return {"Finding": finding, "Holds": "yes" if holds else "**no**", "Evidence": evidence}
