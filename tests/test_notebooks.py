"""Tests of the course. Executing it takes minutes, so only `make notebooks` does that."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

COURSE_DIRECTORY = Path(__file__).parents[1] / "notebooks"
SOLUTIONS_DIRECTORY = COURSE_DIRECTORY / "teacher"
LESSON_PATHS = sorted(COURSE_DIRECTORY.glob("*.ipynb"))

parametrize_lessons = pytest.mark.parametrize("lesson", LESSON_PATHS, ids=lambda path: path.stem)


def read_cells(notebook_path, cell_type):
    cells = json.loads(notebook_path.read_bytes())["cells"]
    return [cell for cell in cells if cell["cell_type"] == cell_type]


def read_source(notebook_path, cell_type):
    return "\n".join("".join(cell["source"]) for cell in read_cells(notebook_path, cell_type))


def read_text_outputs(notebook_path):
    outputs = [output for cell in read_cells(notebook_path, "code") for output in cell["outputs"]]
    texts = [output.get("text", output.get("data", {}).get("text/plain", "")) for output in outputs]
    return "".join("".join(text) for text in texts)


def test_the_course_has_eight_lessons():
    assert [int(path.name[:2]) for path in LESSON_PATHS] == list(range(1, 9))


@parametrize_lessons
def test_lesson_has_objectives_diagram_equations_summary_and_references(lesson):
    markdown, code = read_source(lesson, "markdown"), read_source(lesson, "code")
    diagram_path = f"diagrams/{lesson.stem}.png"

    assert "## Objectives" in markdown
    assert "## References" in markdown
    assert "$$" in markdown
    assert ".summary(" in code
    assert diagram_path in code
    assert (COURSE_DIRECTORY / diagram_path).is_file()


@parametrize_lessons
def test_relative_links_resolve(lesson):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", read_source(lesson, "markdown"))

    assert targets
    assert [target for target in targets if not (COURSE_DIRECTORY / target).exists()] == []


@parametrize_lessons
def test_each_exercise_has_a_solution(lesson):
    exercise_section = read_source(lesson, "markdown").split("## Exercises")[1].split("\n## ")[0]
    solutions = read_source(SOLUTIONS_DIRECTORY / lesson.name, "markdown")
    exercise_numbers = re.findall(r"^(\d)\. ", exercise_section, re.M)

    assert len(exercise_numbers) >= 2
    assert re.findall(r"^## (\d)\. ", solutions, re.M) == exercise_numbers


@parametrize_lessons
def test_saved_outputs_are_complete_small_and_synthetic(lesson):
    code_cells = read_cells(lesson, "code")

    assert "\nREAL_DATA = False" in "".join(code_cells[0]["source"])
    assert all(cell["execution_count"] for cell in code_cells)
    for notebook_path in (lesson, SOLUTIONS_DIRECTORY / lesson.name):
        outputs = read_text_outputs(notebook_path)
        assert notebook_path.stat().st_size < 500_000
        assert "Terms:" not in outputs  # `download` prints this for every real dataset.
        assert not re.search(r"(^|[\s'\"(])/[a-zA-Z]\w*/", outputs), "an absolute path"


# Lessons 2, 3 and 7 read real data with the same code as lesson 8.
RUNS = [(path, "synthetic") for path in LESSON_PATHS]
RUNS += [(path, "real") for path in LESSON_PATHS if int(path.name[:2]) not in (2, 3, 7)]


@pytest.fixture
def data_options(request, tmp_path, monkeypatch):
    """Returns `execute.py`'s options. Real datasets are linked into the cache, not downloaded."""
    cache_directory = tmp_path / "cache"
    cache_directory.mkdir()
    monkeypatch.setenv("CRACK_TF_CACHE", str(cache_directory))
    monkeypatch.setenv("CRACK_TF_MIRROR", (tmp_path / "no mirror").as_uri())
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if request.param == "synthetic":
        return []
    data_directory = request.getfixturevalue("real_data").resolve()
    for name in ("deepcrack", "spalling_rebar"):
        (cache_directory / name).symlink_to(data_directory / name)
    (cache_directory / "metu").symlink_to(data_directory / "metu_sample")
    return ["--real"]


@pytest.mark.notebooks
@pytest.mark.parametrize(
    ("lesson", "data_options"), RUNS, indirect=["data_options"], ids=lambda v: Path(v).stem
)
def test_lesson_and_solutions_execute(lesson, data_options, tmp_path):
    command = [sys.executable, SOLUTIONS_DIRECTORY / "execute.py", lesson.name[:2], "--short"]
    command += ["--out", tmp_path, *data_options]
    process = subprocess.run(command, capture_output=True, text=True)

    assert process.returncode == 0, process.stderr
    outputs = read_text_outputs(tmp_path / lesson.name)
    assert ("Terms:" in outputs) == bool(data_options)
    assert not re.search(r"\bnan\b", outputs)
    if lesson == LESSON_PATHS[0] and not data_options:  # Its synthetic crack is 0.4 mm wide.
        widths_mm = map(float, re.findall(r"([\d.]+) ±", outputs))
        assert list(widths_mm) == pytest.approx([0.4, 0.4], abs=0.04)
