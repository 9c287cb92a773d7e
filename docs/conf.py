from scanpy_scmap import __version__

project = "scanpy_scmap"
author = "the scanpy_scmap developers"
copyright = f"2027, {author}"
release = __version__

extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "**.ipynb_checkpoints"]
default_role = "literal"

myst_enable_extensions = ["amsmath", "colon_fence", "dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_merge_streams = True

autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_custom_sections = ["Returns"]  # ours are prose and lists of fields, not a type

html_theme = "sphinx_book_theme"
html_title = project
