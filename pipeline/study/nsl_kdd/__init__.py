"""Wutyi and Thwin's comparison of classifiers on NSL-KDD, rerun. Needs the `study` extra."""

from pipeline.study.nsl_kdd.experiment import Study, run_study
from pipeline.study.nsl_kdd.report import tables

__all__ = ["Study", "run_study", "tables"]
