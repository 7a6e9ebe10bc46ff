"""Outcomes and reports as HTML, and the notebook widgets. The HTML holds no script and loads nothing."""
