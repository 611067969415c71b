"""The experiments of Mirsky and others on KDD'99, rerun. Needs the `study` extra."""

from pipeline.study.path_search.experiment import Study, run_study
from pipeline.study.path_search.figures import draw
from pipeline.study.path_search.report import tables

__all__ = ["Study", "draw", "run_study", "tables"]
