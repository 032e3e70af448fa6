"""Reviewing suspects: the decisions file, the page, the spreadsheet and the findings."""
