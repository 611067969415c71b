"""The one ranking. A finding's score is the sum of named terms, and `weights` has their table."""
