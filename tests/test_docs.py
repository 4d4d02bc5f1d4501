"""Every Python block and `armsim` command in the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

from scenarios.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_code_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    script = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", script)
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(script))
        elif language == "sh":
            for line in re.findall(r"^armsim (.*)", code.replace("\\\n", " "), re.M):
                result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
                assert result.exit_code == 0, result.output
    plt.close("all")


@each_page
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


def test_every_example_is_run_by_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [path.name for path in ROOT.glob("examples/*.*") if path.name not in manual] == []
