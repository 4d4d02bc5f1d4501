"""Worker processes that do not outlive a command that is killed."""

import os
import threading

import psutil


def end_with(parent: int) -> None:
    """Run in a worker as it starts: it then exits once the process with this id has."""

    def watch() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
