"""The page of the Python API, from its signatures and docstrings."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

import evals_dagster


def python_page() -> Iterator[str]:
    yield "# The Python API"
    yield (
        "These are the names of `import evals_dagster as evals`. [Python](python.md) shows them in use, and "
        "[extending](extending.md) has those for plugins."
    )
    named = {name: getattr(evals_dagster, name) for name in evals_dagster.__all__}
    for name in sorted(named, key=lambda name: inspect.isclass(named[name])):
        node = _definition(named[name])
        yield f"## {name}"
        if isinstance(node, ast.ClassDef):
            yield ast.get_docstring(node) or ""
            yield "\n".join(_members(node))
        else:
            yield f"```python\n{textwrap.fill(_signature(node), 100, subsequent_indent='    ')}\n```"
            yield ast.get_docstring(node) or ""


def _definition(thing: Any) -> Any:
    return ast.parse(inspect.getsource(thing)).body[0]


def _signature(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """Without annotations, which an editor shows, and which name private types."""
    arguments = function.args
    arguments.args = [each for each in arguments.args if each.arg != "self"]
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    prefix = "await " if isinstance(function, ast.AsyncFunctionDef) else ""
    return f"{prefix}{function.name}({ast.unparse(arguments)})"


def _members(definition: ast.ClassDef) -> Iterator[str]:
    """Those with a docstring get a line each, and the others share one."""
    plain = []
    for node, following in zip(definition.body, [*definition.body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            is_property = any(ast.unparse(each).endswith("property") for each in node.decorator_list)
            name, text = node.name if is_property else _signature(node), ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            text = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else None
        else:
            continue
        if name.startswith("_"):
            continue
        if text:
            yield f"- `{name}`: {' '.join(text.split())}"
        else:
            plain.append(f"`{name}`")
    if plain:
        yield f"- {', '.join(plain)}"
