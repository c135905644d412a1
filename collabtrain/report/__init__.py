"""`report.html`: plots, tables and an episode viewer in one file that opens offline."""
