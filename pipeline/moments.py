"""Times as a user types them."""

from datetime import UTC, datetime


def moment(text: str) -> datetime:
    """Read ISO 8601, in UTC unless it has an offset. Raises ValueError."""
    written = datetime.fromisoformat(text)
    return written.replace(tzinfo=written.tzinfo or UTC)
