"""The sizes of the buffers that a native kernel is called with."""

ROW = 1024  # a buffer is rows of this many uint32, so that no axis is too long for XLA
_CLASSES = 8  # of size, between one power of two and the next
_EXACT_FROM = 1 << 16  # rows: a solve this large does not notice a program of its own


def rows_for(size: int) -> int:
    """For `size` bytes. It is rounded up, so that batches of about one size share a program."""
    rows = max(-(-size // (4 * ROW)), 1)
    grain = 1 if rows >= _EXACT_FROM else max((1 << rows.bit_length() - 1) // _CLASSES, 16)
    return -(-rows // grain) * grain


def usual_padding(size: int) -> int:
    """The bytes that `rows_for` adds to about `size`, on average."""
    return size // (2 * _CLASSES) if size < 4 * ROW * _EXACT_FROM else 0
