"""The limits of docs/architecture.md that import-linter does not check."""

import ast
import graphlib
import re
from collections import Counter

from tests.helpers import ROOT

PACKAGE = ROOT / "keras_curriculum"
SOURCES = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".js", ".css", ".html")]
ASKS_FOR_THE_TASK = re.compile(
    r"""isinstance\([^,]*task|is_classifier|task(\.name)? *([=!]==?|(is|in) (not )?(tasks\.|\())"""
)


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_folder_has_more_than_16_files():
    assert max(Counter(path.parent for path in SOURCES).values()) <= 16


def test_at_most_10_lines_outside_the_tasks_ask_for_the_task():
    outside = [path for path in SOURCES if "tasks" not in path.relative_to(PACKAGE).parts]
    lines = [f"{p.name}: {line}" for p in outside for line in p.read_text("utf-8").splitlines()]
    asking = list(filter(ASKS_FOR_THE_TASK.search, lines))
    assert len(asking) <= 10, "\n".join(asking)


def test_no_files_import_each_other_in_a_circle():
    trees = {module_of(p): ast.parse(p.read_text("utf-8")) for p in SOURCES if p.suffix == ".py"}
    imports = {module: set() for module in trees}
    for module, tree in trees.items():
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                imports[module].add(inner if inner in trees else node.module)
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= set(trees)
