"""Run the notebooks and store their outputs, with small figures: `python notebooks/execute.py [NOTEBOOK ...]`."""

import base64
import io
import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

# A warning begins with a path on the machine that ran it, and ends with a line of code.
_WARNING = re.compile(r"^\S+:\d+: ((\w*)Warning: .*\n).*\n", re.MULTILINE)


def _with_palette(png):
    smaller = io.BytesIO()
    with Image.open(io.BytesIO(base64.b64decode(png))) as figure:
        figure.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata["language_info"] = {"name": "python"}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if output.output_type == "stream":
            output.text = _WARNING.sub(lambda found: found[1] if found[2] == "Scmap" else "", output.text)
        if "image/png" in output.get("data", {}):
            output.data["image/png"] = _with_palette(output.data["image/png"])
    nbformat.write(notebook, path)
