"""Signals measure what hosts do. They judge nothing: that is the work of `pipeline.ranking`."""
