"""The reference of the Python package, which Sphinx reads from its source and stubs."""

project = "nestrnn"
root_doc = "python"
extensions = ["autoapi.extension", "sphinx.ext.napoleon"]
default_role = "code"
autoapi_dirs = ["../../python/nestrnn"]
autoapi_options = ["members", "imported-members", "inherited-members"]
autoapi_add_toctree_entry = False
