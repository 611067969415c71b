"""Which alert each record belongs to, when its cause is shared by several hosts."""
