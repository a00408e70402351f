"""No check runs the benchmarks, so a name that moves would break one unnoticed."""

import ast

import pytest

from tests.support.project import REPOSITORY


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("benchmarks/*.py")), ids=lambda path: path.stem)
def test_a_benchmark_finds_what_it_imports_from_this_repository(path):
    """Not the whole file, since some import a peer that is installed by hand."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("evals_dagster", "tests")):
            exec(ast.unparse(node), {})
