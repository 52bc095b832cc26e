"""Importing this does all that a report can do before there are results."""

from importlib import import_module

from inference.report import fonts, style

for name in ("inference.report.page", "matplotlib.backends.backend_pdf", "PIL.PngImagePlugin"):
    import_module(name)
style.settings()
fonts.cut_families()
