"""Build with: sphinx-build docs build/docs"""

import fastmix

project = "fastmix"
release = fastmix.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
myst_heading_anchors = 2
autodoc_default_options = {"members": True, "inherited-members": "tuple,BaseException"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
html_theme = "furo"
html_show_copyright = False
