"""Writes examples/tour.ipynb from docs/tour.md, so that the tour has one source."""

import re
from pathlib import Path

import nbformat
from nbformat import v4

ROOT = Path(__file__).parents[1]


def tour_notebook() -> nbformat.NotebookNode:
    page = (ROOT / "docs" / "tour.md").read_text("utf-8")
    cells = []
    # Splitting at the Python blocks leaves prose at the even places and code at the odd ones.
    for place, text in enumerate(re.split(r"^```python\n(.*?)^```$", page, flags=re.M | re.S)):
        if place % 2:
            cells.append(v4.new_code_cell(text.strip(), id=f"cell-{place}"))
        elif text.strip():
            prose = re.sub(r"\]\((?!\w+:|#|\.\./)", "](../docs/", text.strip())
            cells.append(v4.new_markdown_cell(prose, id=f"cell-{place}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    nbformat.write(tour_notebook(), ROOT / "examples" / "tour.ipynb")
