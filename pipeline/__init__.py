"""rarepath: learns how hosts behave from connection records, and alerts on improbable paths."""
