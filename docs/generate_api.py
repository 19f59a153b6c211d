"""Writes docs/api.md from the signatures and docstrings of the public names.

Run `python docs/generate_api.py` after changing one. It parses the source without importing it.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTPUT_PATH = ROOT / "docs/api.md"
MODULES = ["", ".models", ".layers", ".losses", ".metrics", ".data", ".training", ".plots"]
MODULES += [".report", ".review", ".serving"]
INTRODUCTION = """\
# API

`import crack_tf` provides these names. `help(crack_tf.inspect)` shows a whole docstring, with its
arguments, shapes and an example. `docs/generate_api.py` generates this page.

- **Inputs** are RGB from 0 to 255, channels last, of any size. Models rescale and pad them.
- **Outputs** are float32 under every precision policy. Segmenters and classifiers give
  probabilities.
- Sizes are `(height, width)`, boxes are pixel `xyxy`, and units are suffixes of the names.
- A `ModelSource` is a Keras model, a shipped model's name or a `.keras` file.

`crack-tf --help` lists the commands, and `crack-tf COMMAND --help` their options.
"""

type Definition = ast.FunctionDef | ast.ClassDef


def parse_module(name: str) -> ast.Module:
    path = ROOT.joinpath(*name.split("."))
    candidates = [path / "__init__.pyi", path / "__init__.py", path.with_suffix(".py")]
    return ast.parse(next(file for file in candidates if file.exists()).read_text("utf-8"))


def get_public_names(module: str) -> list[str]:
    for node in parse_module(module).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    raise ValueError(f"{module} has no `__all__`.")


def find_definition(module: str, name: str) -> Definition | None:
    """Follows imports to the function or class `name`. Returns `None` for a submodule."""
    for node in parse_module(module).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node
        is_imported = isinstance(node, ast.ImportFrom) and name in [a.name for a in node.names]
        if is_imported and node.module:
            return find_definition(f"{module}.{node.module}" if node.level else node.module, name)
    return None


def format_signature(definition: Definition) -> str:
    if isinstance(definition, ast.FunctionDef):
        returns = ast.unparse(definition.returns) if definition.returns else "None"
        return f"{definition.name}({ast.unparse(definition.args)}) -> {returns}"
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            return f"{definition.name}({re.sub('^self(, )?', '', ast.unparse(node.args))})"
    fields = [ast.unparse(node) for node in definition.body if isinstance(node, ast.AnnAssign)]
    fields = [re.sub(r" = field\(.*", " = ...", text) for text in fields if text[0] != "_"]
    if fields and any("dataclass" in ast.unparse(node) for node in definition.decorator_list):
        return f"{definition.name}({', '.join(fields)})"
    return f"class {definition.name}({', '.join(map(ast.unparse, definition.bases))})"


def generate_lines() -> Iterator[str]:
    yield INTRODUCTION
    for module in (f"crack_tf{suffix}" for suffix in MODULES):
        yield f"## `{module}`\n"
        for name in get_public_names(module):
            if definition := find_definition(module, name):
                summary = (ast.get_docstring(definition) or "").split("\n\n")[0].replace("\n", " ")
                yield f"- `{format_signature(definition)}`\n\n  {summary}".rstrip() + "\n"


def generate_page() -> str:
    return "\n".join(generate_lines())


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_page(), "utf-8")
