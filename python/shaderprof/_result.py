"""What a command or a recording gives."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _tables
from ._binary import Answer, Call, Error, flags, new_folder

if TYPE_CHECKING:
    import numpy
    import pandas
    from numpy.typing import NDArray


class Result:
    """A command's JSON, with ways to look at it. `print` gives the command's text, and a notebook shows a table."""

    # A recording has none of these until its block has ended.
    _given: Answer | None = None
    _trace: Path | None = None
    _page: Path | None = None

    def __init__(self, answer: Answer, *, trace: Path | None = None, page: Path | None = None) -> None:
        self._fill(answer, trace, page)

    def _fill(self, answer: Answer, trace: Path | None, page: Path | None) -> None:
        self._given, self._trace, self._page = answer, trace, page
        # They are read now, since a later profile may replace the files.
        pictures = [row.get("heatmap_file") for row in answer.report.get("shaders", [])]
        self._saved_maps = {
            name: page.with_name(name).with_suffix(".npy").read_bytes() for name in pictures if page and name
        }

    @property
    def _answer(self) -> Answer:
        if self._given is None:
            raise Error("a recording has its result only once its `with` block has ended without an exception")
        return self._given

    @property
    def report(self) -> dict[str, Any]:
        """The command's JSON. Times are in nanoseconds."""
        return self._answer.report

    @property
    def headline(self) -> str:
        """The main findings of a recording or a profile, one sentence on each line."""
        return "\n".join(self._answer.headline)

    @property
    def messages(self) -> str:
        """What the command would have said on standard error."""
        return self._answer.messages

    @property
    def trace(self) -> Path | None:
        """The trace, for Perfetto and for the other commands. A block without work has none."""
        return self._trace

    @property
    def page(self) -> Path | None:
        """A profile's page. Its captures are in the same folder."""
        return self._page

    @property
    def shaders(self) -> list[dict[str, Any]]:
        """One row of plain values for each shader, in the order of the ranking. A comparison has none."""
        return [_tables.plain_values(row) for row in _tables.ranked_shaders(self.report)]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of the result's main table: the shaders, or the shapes or candidates of a comparison."""
        return self.shaders if "ranking" in self.report else _tables.comparison_rows(self.report)

    def to_pandas(self) -> pandas.DataFrame:
        """Gives `rows` as a data frame. It needs pandas."""
        try:
            import pandas
        except ImportError as error:
            raise Error("to_pandas() needs pandas; install it with `pip install pandas`, or use `rows`") from error
        return pandas.DataFrame(self.rows)

    def heatmap(self, shader: str | None = None) -> NDArray[numpy.float32]:
        """Gives the time of each pixel, ray or workgroup, in ticks of the shader's clock. It needs NumPy.

        `shader` is a name, a stage, or the start of a hash. By default it is the costliest shader that has a map.
        """
        try:
            import numpy
        except ImportError as error:
            raise Error("heatmap() needs NumPy; install it with `pip install numpy`") from error
        values: NDArray[numpy.float32] = numpy.load(io.BytesIO(self._map_file(shader)))
        return values

    def _map_file(self, shader: str | None) -> bytes:
        rows = _tables.ranked_shaders(self.report)
        mapped = [row for row in rows if "heatmap_file" in row or row.get("heatmap")]
        for row in mapped:
            if shader not in (None, row["name"], row["stage"]) and not row["hash"].startswith(shader):
                continue
            if "heatmap_file" in row:
                return self._saved_maps[row["heatmap_file"]]
            picture = new_folder() / "heatmap.png"
            Call(["report", *flags({"heatmap": picture, "shader": row["hash"]}), "--", f"{self.trace}"]).wait()
            return picture.with_suffix(".npy").read_bytes()
        if mapped:
            raise Error(f"{shader!r} has no heatmap; these have: {', '.join(repr(row['name']) for row in mapped)}")
        if reason := next((row["not_analysed"] for row in rows if row.get("not_analysed")), None):
            raise Error(f"this profile has no heatmap, because its costliest shader was not analysed. {reason}")
        raise Error(
            "this result has no heatmap; recording(profile=True), profile() and record(heatmap=True) make them, on a "
            "device that has a shader clock"
        )

    def __str__(self) -> str:
        return self._answer.text.strip("\n")

    def __repr__(self) -> str:
        return str(self) if self._given else f"<{type(self).__name__} without a result>"

    def _repr_html_(self) -> str | None:
        return _tables.as_html(self._given) if self._given else None
