"""Which alert each finding belongs to, when its cause is shared by several hosts."""
