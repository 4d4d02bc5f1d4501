"""Experiments written in a file: reading one, running its cohort, and reporting the result."""
