"""Find the system's own error in what a library or a compiler says."""

import errno
import os


def system_fault(message: str) -> str | None:
    """Such as "No space left on device". A missing file is not the system's fault."""
    known = (os.strerror(number) for number in errno.errorcode if number != errno.ENOENT)
    said = (*known, "File size limit exceeded")  # the signal that ends a compiler
    return max((words for words in said if words in message), key=len, default=None)
