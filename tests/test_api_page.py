import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_api_page_matches_source():
    generate_page = runpy.run_path(str(DOCS / "generate_api.py"))["generate_page"]

    assert (DOCS / "api.md").read_text("utf-8") == generate_page(), "Run docs/generate_api.py."
