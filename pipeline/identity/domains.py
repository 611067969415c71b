"""The registered domain of a name, by the Public Suffix List that the library bundles."""

import re
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

from pipeline.records import limits

IPV4 = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")
_NAME = re.compile(r"[a-z0-9_.-]+")
_FOR_EXAMPLES = ("example", "test")  # reserved endings that stand in for public ones

_suffixes = cache(PublicSuffixList)


@lru_cache(maxsize=16_384)
def registered(name: str) -> str | None:
    """`example.co.uk` for `www.example.co.uk`. An address or a single label has none.

    Each customer of a hosting service on the list, such as `x.cloudfront.net`, is a domain.
    """
    if "." not in name or ".." in name or name.rpartition(".")[2].isdigit():
        return None
    return _suffixes().privatesuffix(name) or name


@lru_cache(maxsize=16_384)
def queried_domain(name: str) -> str | None:
    """The peer that a name in a DNS query belongs to.

    A name under no public suffix, such as `printer.local`, has none, and nor has a reverse lookup.
    """
    ending = name.rpartition(".")[2]
    is_public = ending in _FOR_EXAMPLES or _suffixes().publicsuffix(ending, accept_unknown=False)
    return registered(name) if is_public and ending != "arpa" else None


def checked_domain(text: str) -> str:
    """A domain that a user typed, spelled as the logs spell it. Raises ValueError for any other."""
    try:
        name = text.strip().removeprefix("*").strip(".").encode("idna").decode().lower()
    except UnicodeError:
        name = ""
    if len(name) > limits.NAME_LENGTH or not _NAME.fullmatch(name) or not registered(name):
        raise ValueError("give a name such as example.com, with no scheme, port or path")
    if not _suffixes().privatesuffix(name):
        raise ValueError(f"anyone can get a name under {name}, so give a longer one")
    return name
