"""`record`, `profile`, `report` and `compare`, and the tables of their results."""

import pytest
import shaderprof
from conftest import Run
from shaderprof._tables import ranked_shaders


def test_a_program_is_recorded_and_keeps_its_own_output(run: Run) -> None:
    def program() -> None:
        import sys

        # The commands must not run under this process's layer.
        shaderprof.enable()
        name = "<b>$x$ & é</b>"
        code = f"import sys, kernels; kernels.Kernel({name!r}, 99).submit(3); print('its own', file=sys.stderr)"
        recorded = shaderprof.record([sys.executable, "-c", code], heatmap=True)
        frame = recorded.to_pandas()
        assert (list(frame["name"]), list(frame["calls"])) == ([name], [3])
        assert recorded.heatmap().shape == (1, 16)
        with pytest.raises(shaderprof.Error, match="'other' has no heatmap; these have"):
            recorded.heatmap("other")
        table = recorded._repr_html_()
        assert "&lt;b&gt;$x$ &amp; é&lt;/b&gt;" in table
        assert "<b>" not in table
        listed = shaderprof.report(recorded.trace, dispatches=True)
        assert len(listed.report["dispatch_list"]) == str(listed).count(name) == 3

    output = run(program)
    assert "its own" in output
    assert "GPU time" not in output


def test_each_kind_of_comparison_has_rows(run: Run) -> None:
    def program() -> None:
        import subprocess
        import sys
        from pathlib import Path

        import kernels

        command = [sys.executable, "-c", "import kernels; kernels.Kernel('mix', 50).submit(2)"]
        capturing = [shaderprof.executable(), "capture", "--shader=mix", "--all-shapes", "-o", "shapes", "--"]
        subprocess.run([*capturing, *command], check=True)
        Path("same.wgsl").write_text(kernels.source(50))
        Path("swept.wgsl").write_text("override N: u32 = 50;" + kernels.source(50).replace("50u", "N"))

        [row] = shaderprof.compare("shapes", "same.wgsl", time_limit=0).rows
        assert (row["file"], row["calls"], row["outputs_match"]) == ("shape-01.spcap", 2, True)
        assert row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
        for old in ("shapes", "shapes/shape-01.spcap"):
            swept = shaderprof.compare(old, "swept.wgsl", sweep_define="N=50,7", time_limit=0)
            assert [(str(row["N"]), row["outputs_match"]) for row in swept.rows] == [("50", True), ("7", False)]
            assert "<table>" in swept._repr_html_()

        Path("wrong.wgsl").write_text(kernels.source(7))
        with pytest.raises(shaderprof.Error, match="comparison failed with status 3") as failure:
            shaderprof.compare("shapes", "wrong.wgsl", fail_on="mismatch", time_limit=0)
        assert failure.value.status == 3

        endless = [sys.executable, "-c", "import kernels; kernels.Kernel('mix', 50).submit(10**6)"]
        [row] = shaderprof.compare(new="same.wgsl", shader="mix", command=endless, time_limit=0.2).rows
        assert row["old_gpu_ns"] > 0

    run(program)


def test_errors_are_exceptions_with_the_commands_own_words(run: Run) -> None:
    def program() -> None:
        import sys

        failing = "import kernels; kernels.Kernel('one', 5).submit(); raise SystemExit(7)"
        for fail, words in [
            (lambda: shaderprof.record("./missing --flag"), r"^\./missing: the program was not found; check"),
            (lambda: shaderprof.profile(["true"]), "^the layer never loaded"),
            (lambda: shaderprof.record([sys.executable, "-c", failing]), "^the program exited with status 7"),
            (lambda: shaderprof.report(__file__), "it is text; give a trace from"),
            (lambda: shaderprof.compare("none.spcap", "new.comp"), "none.spcap|new.comp"),
            (lambda: shaderprof.record("true", no_such_flag=1), "^unexpected argument '--no-such-flag'"),
        ]:
            with pytest.raises(shaderprof.Error, match=words):
                fail()

    assert "shaderprof:" not in run(program)


def test_shaders_are_in_the_order_of_the_ranking_whatever_compiling_took() -> None:
    shaders = [{"name": name, "hash": name * 4} for name in "abc"]
    report = {"shaders": shaders, "ranking": [{"hash": None}, {"hash": "cccc"}, {"hash": "aaaa"}, {"hash": "cccc"}]}
    assert [row["name"] for row in ranked_shaders(report)] == ["c", "a", "b"]


def test_no_other_package_is_needed_until_it_is_asked_for(run: Run) -> None:
    def program() -> None:
        import sys
        from importlib import metadata

        assert not metadata.requires("shaderprof")
        assert not {"numpy", "pandas", "IPython"} & set(sys.modules)
        recorded = shaderprof.record([sys.executable, "-c", "import kernels; kernels.Kernel('one', 5).submit()"])
        sys.modules.update(numpy=None, pandas=None)
        assert "<td><code>one</code></td>" in recorded._repr_html_()
        for fail in (recorded.to_pandas, recorded.heatmap):
            with pytest.raises(shaderprof.Error, match="pip install"):
                fail()

    run(program)
