"""One module for each command, as its `command`."""
