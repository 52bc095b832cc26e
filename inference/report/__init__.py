"""Stored results as tables, sentences, plots and a page."""
