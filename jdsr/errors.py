"""The one kind of error that users are meant to see."""

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class JdsrError(Exception):
    """A problem that the user can mend. The message names the file or key, the cause and the fix."""


def refuse_all(faults: list[str], headline: str, most: int = 20) -> None:
    """One error for many files, so that they need not be mended one run at a time."""
    if faults:
        more = [f"and {len(faults) - most:,} more"] if faults[most:] else []
        raise JdsrError("\n".join([headline, *faults[:most], *more]))


def describe(error: JdsrError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}the disk is full; free some space (see `jdsr clean`) and run again, which loses nothing"
    return str(error)


@contextmanager
def short_errors() -> Iterator[None]:
    """End the process with a message, not a traceback, when the fault is not the program's."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # printing a name must not stop the work
    try:
        yield
    except (JdsrError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    except UnicodeEncodeError as error:
        if error.encoding == "utf-8":
            raise  # no locale is to blame
        text = ascii(error.object[:200])
        sys.exit(f"error: this locale's encoding, {error.encoding}, cannot hold {text}; set PYTHONUTF8=1 and run again")
    except MemoryError:
        sys.exit("error: out of memory; close other programs, or use smaller pictures or a larger machine")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
