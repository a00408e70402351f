"""The user's code in an imported experiment: copies of their files, and `functions.py`, which calls them."""

import keyword
import os
import pprint
import re
import textwrap
from pathlib import Path

from evals_dagster.importing.draft import Draft
from evals_dagster.importing.promptfoo.nodes import Node, NotCarried, files_named, split_function
from evals_dagster.spec.file_reader import read_bytes

_JAVASCRIPT = (".js", ".cjs", ".mjs")
_PYTHON_IMPORT = re.compile(
    r"^[ \t]*(?:from|import)[ \t]+([\w.]+)(?:[ \t]+import[ \t]+\(?\s*(\w+))?", re.MULTILINE
)
_JAVASCRIPT_IMPORT = re.compile(r"""(?:require\(|import\(|from)\s*["'](\.{1,2}/[^"']+)["']""")
_PYTHON_CHECK = "import json\nimport math\n\n\ndef get_assert(output, context):\n"
_HEADING = '''"""Calls the prompts, checks and providers that were code or templates in promptfoo."""

import promptfoo_code as promptfoo
'''


class Code:
    def __init__(self, draft: Draft, base: Path) -> None:
        self._draft, self._base = draft, base
        self._written: dict[str, str] = {}
        self._copied: dict[Path, bytes] = {}
        self._functions: dict[str, str] = {}
        self.needs_node = False

    def reference(self, node: Node, text: str | None = None) -> tuple[str, str]:
        """Copies the file that a node names. Gives its new `file` or `file:function`, and its source."""
        name, function = split_function(text or node.value)
        file = files_named(node, self._base, name)[0]
        if file.suffix not in (".py", *_JAVASCRIPT):
            raise NotCarried("code in another language than Python or JavaScript")
        self.needs_node |= file.suffix != ".py"
        copy = self._copy(file)
        return (f"{copy}:{function}" if function else copy), read_bytes(file).decode(errors="replace")

    def inline(self, language: str, body: str) -> str:
        """Writes an expression, or the body of a function of `output` and `context`, as a file."""
        if language == "python":
            body = body if "\n" in body else f"return {body}"
            source = f"{_PYTHON_CHECK}{textwrap.indent(body, '    ')}\n"
        else:
            self.needs_node, body = True, body.rstrip()
            if "\n" not in body:
                body = body.strip().rstrip("; ")
                before, semicolon, last = (
                    body.rpartition(";") if re.match(r"(const|let|var)\s", body) else ("", "", body)
                )
                body = f"{before}{semicolon} return {last};".strip()
            source = f"module.exports = function (output, context) {{\n{body}\n}};\n"
        if source not in self._written:
            self._written[source] = (
                f"code/inline-{len(self._written) + 1}.{'py' if language == 'python' else 'cjs'}"
            )
            self._draft.write(self._written[source], source.encode(errors="replace"))
        return self._written[source]

    def function(self, name: str, parameters: str, call: str, *constants: object) -> str:
        """Adds a function that passes its parameters, after the constants, to one of the runtime's. Gives its `use`."""
        name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        while name in {*self._functions, "promptfoo"} or keyword.iskeyword(name) or not name.isidentifier():
            name = f"_{name}"
        arguments = [pprint.pformat(each, width=100, sort_dicts=False) for each in constants] + [parameters]
        listed = textwrap.indent(",\n".join(arguments), " " * 8)
        self._functions[name] = f"def {name}({parameters}):\n    return promptfoo.{call}(\n{listed},\n    )\n"
        return f"functions.py:{name}"

    def finish(self) -> None:
        if self._functions:
            self._draft.write("functions.py", "\n\n".join([_HEADING, *self._functions.values()]).encode())
            self._draft.write("promptfoo_code.py", Path(__file__).with_name("runtime.py").read_bytes())

    def _copy(self, file: Path) -> str:
        """With the files beside it that it imports. Files that it only reads cannot be told without running it."""
        file = Path(os.path.normpath(file.absolute()))
        steps = Path(os.path.relpath(file, self._base.absolute())).parts
        name = "/".join(["code", *("_up" if step == ".." else step for step in steps)])
        if file not in self._copied:
            self._copied[file] = read_bytes(file)
            self._draft.write(name, self._copied[file])
            for imported in filter(
                Path.is_file, _imported_by(file, self._copied[file].decode(errors="replace"))
            ):
                self._copy(imported)
        return name


def _imported_by(file: Path, source: str) -> list[Path]:
    if file.suffix == ".py":
        modules = [
            each
            for module, member in _PYTHON_IMPORT.findall(source)
            for each in (module, f"{module}.{member}")
        ]
        names = [
            module.strip(".").replace(".", "/") + end for module in modules for end in (".py", "/__init__.py")
        ]
    else:
        names = [name + end for name in _JAVASCRIPT_IMPORT.findall(source) for end in ("", ".js", ".json")]
    return [file.parent / name.lstrip("/") for name in names]
