"""The HTML report: one file that loads nothing, in which to investigate leads and their hosts."""

from pipeline.alerts.report.page import Report, Table, check_replaceable

__all__ = ["Report", "Table", "check_replaceable"]
