"""The page, workbook, document, tables, drawings and labels of a survey, from its saved results."""

from crack_tf.report.build import build_report
from crack_tf.report.settings import ReportOptions, validate_report_options
from crack_tf.report.summary import Summary

__all__ = ["ReportOptions", "Summary", "build_report", "validate_report_options"]
