"""The HTML that replaces the page in print, and the index page of a large survey."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from crack_tf.report import figures
from crack_tf.report.context import ReportContext
from crack_tf.report.outline import create_outline, get_total_cells, get_total_titles
from crack_tf.report.totals import Totals
from crack_tf.report.wording import Wording, sanitize_text

ASSETS_DIRECTORY = Path(__file__).with_name("assets")
PRINT_TEMPLATE_NAME = "print.html"


def render_print_html(context: ReportContext) -> str:
    """Returns an HTML fragment that is hidden on screen, and hides its siblings in print.

    Its pictures are SVG annotations over the saved photos, so that no image is decoded here.
    """
    blocks = [(type(block).__name__, block) for block in create_outline(context)]
    return _render_template(PRINT_TEMPLATE_NAME, context, blocks=blocks, figures=figures)


def render_index_page(
    context: ReportContext, structures: Sequence[tuple[str, Totals, Sequence[str]]]
) -> bytes:
    """Returns the top-level page of a survey that is split by structure.

    Args:
        context: The totals of the whole survey.
        structures: The name, the totals and the output files (page first) of each structure.
    """
    wording = Wording(context)
    html = _render_template(
        "structures.html",
        context,
        titles=get_total_titles(wording),
        rows=[(name, get_total_cells(totals), files) for name, totals, files in structures],
        total_cells=get_total_cells(context.summary),
    )
    return html.encode()


def load_template(name: str) -> jinja2.Template:
    """Compiles a template of `ASSETS_DIRECTORY` once."""
    return _get_environment().get_template(name)


def _render_template(name: str, context: ReportContext, **variables: object) -> str:
    template = load_template(name)
    return sanitize_text(template.render(context=context, wording=Wording(context), **variables))


def _format_svg_path(stroke: figures.Stroke) -> str:
    return "".join("M" + " ".join([f"{x},{y}" for x, y in line]) for line in stroke.polylines)


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters["svg_path"] = _format_svg_path
    return environment
