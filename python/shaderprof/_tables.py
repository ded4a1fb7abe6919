"""Turns a command's JSON into rows, and into HTML for a notebook."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import Any

from ._binary import Answer

# A notebook shows this many rows of a table.
_SHOWN_ROWS = 20
_UNITS = (("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1))


def plain_values(row: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the lists and the objects, which have no place in a cell."""
    return {name: value for name, value in row.items() if not isinstance(value, (list, dict))}


def ranked_shaders(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Puts the shaders in the ranking's order. The JSON's own order counts compiling, and can put a quick one first."""
    ranking = report.get("ranking", [])
    places = {row["hash"]: place for place, row in reversed(list(enumerate(ranking)))}
    return sorted(report.get("shaders", []), key=lambda row: places.get(row["hash"], len(ranking)))


def comparison_rows(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Gives a row for each candidate of a sweep, for each shape of a folder, or for the one edit."""
    if "ranked" in report:
        # A folder's sweep says only by the list that a candidate is in whether its outputs match.
        right = [{"outputs_match": True, **each} for each in report["ranked"]]
        wrong = [{"outputs_match": False, **each} for each in report["wrong"]]
        return [{**each["values"], **_figures(each)} for each in right + wrong]
    if "shapes" in report:
        return [{"file": shape["file"], "calls": shape["calls"], **_figures(shape)} for shape in report["shapes"]]
    return [{"with": report["with"], **_figures(report)}]


def _figures(candidate: Mapping[str, Any]) -> dict[str, Any]:
    ratio = candidate.get("ratio") or {}
    return {
        "verdict": candidate.get("verdict"),
        "ratio": ratio.get("estimate"),
        "ratio_low": ratio.get("low"),
        "ratio_high": ratio.get("high"),
        "old_gpu_ns": (candidate.get("old_gpu_ns") or {}).get("median"),
        "new_gpu_ns": (candidate.get("new_gpu_ns") or {}).get("median"),
        "outputs_match": candidate.get("outputs_match"),
    }


def as_html(answer: Answer) -> str:
    """Gives the ranking with its findings and notes, or the rows of a comparison with its text."""
    report = answer.report
    if "ranking" not in report:
        return _table(comparison_rows(report)) + _text(answer.text)
    rows = [
        {
            "work": row["title"],
            "hash": (row["hash"] or "")[:8],
            "kind": row["kind"],
            "calls": row["calls"],
            "time": ("~" if row["estimated"] else "") + _duration(row["steady_ns"]),
            "share": f"{row['share']:.1%}",
            "first use": _duration(row["first_use_ns"]) if row["first_use_ns"] else None,
        }
        for row in report["ranking"]
    ]
    if not rows:
        return _text(answer.text)
    return _table(rows) + _text("\n".join([*answer.headline, *(f"Note: {note}" for note in answer.notes)]))


def _duration(nanoseconds: float) -> str:
    unit, size = next((each for each in _UNITS if nanoseconds >= each[1]), _UNITS[-1])
    value = nanoseconds / size
    return f"{value:.{0 if value >= 100 or size == 1 else 1 if value >= 10 else 2}f} {unit}"


def _cell(name: str, value: object) -> str:
    if value is None:
        return "-"
    if name.endswith("_ns") and isinstance(value, (int, float)):
        return _duration(value)
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    if not rows:
        return ""
    head = "".join(f"<th>{html.escape(name.removesuffix('_ns'))}</th>" for name in rows[0])
    # A notebook would take dollar signs for mathematics anywhere but in code.
    cells = [[f"<td><code>{html.escape(_cell(*cell))}</code></td>" for cell in row.items()] for row in rows]
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in cells[:_SHOWN_ROWS])
    more = f"<p>{len(rows) - _SHOWN_ROWS} more rows are in <code>.report</code>.</p>" if rows[_SHOWN_ROWS:] else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}"


def _text(text: str) -> str:
    return f'<pre style="white-space: pre-wrap">{html.escape(text.strip())}</pre>'
