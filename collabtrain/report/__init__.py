"""Estimates in; tables, plots and the page out.

`cells`, `tables` and `notes` make the text, which `display`, `markup` and `page` show in the terminal, a paper and a
browser. `comparing`, `overview` and `figure` are the commands that set several folders side by side.
"""
