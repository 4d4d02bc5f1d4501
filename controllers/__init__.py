"""Controllers: each turns a task and what the subject expects into a `Policy`.

Each loads when it is first used, so that a script pays only for those that it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
