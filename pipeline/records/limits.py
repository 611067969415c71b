"""The most that readers accept. Input past a limit is rejected without being parsed."""

LINE_LENGTH = 1 << 20  # bytes in a line, or in a JSON record of several lines
MESSAGE_BYTES = 8 << 20
MESSAGE_LINES = 100_000
TEXT_LENGTH = 256  # bytes in a field that is kept as text
NAME_LENGTH = 253  # characters in a host name, as in DNS
ANSWERS_LENGTH = 2048  # characters that are read of the answers to one DNS query
COLUMNS = 1000  # in a header
WRAPPING = 8  # objects, lists and strings around a record
BLANK_LENGTH = 16 << 20  # bytes by which nearly blank text may outweigh the other text around it

COUNT = 1e15  # bytes or packets; exact in a float
DURATION = 10 * 365 * 86400  # seconds
TIME = 4_102_444_800  # 2100-01-01, in seconds since the epoch

TOO_LONG = f"is longer than the limit of {LINE_LENGTH >> 20} MiB"
