"""Compiled code. Nothing here checks its input: the modules above do."""
