"""The one kind of error that users are meant to see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class JdsrError(Exception):
    """A problem that the user can mend. The message names the file or key, the cause and the fix."""


@contextmanager
def short_errors() -> Iterator[None]:
    """End the process with a message, not a traceback, when the fault is not the program's."""
    try:
        yield
    except (JdsrError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
