"""The peer that a name belongs to: its registered domain, or the name that somebody rented."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

from pipeline.identity.lists import listed
from pipeline.records import limits

_NAME = re.compile(r"[a-z0-9_.-]+")
_FOR_EXAMPLES = ("example", "test")  # reserved endings that stand in for public ones

# Services that give each customer a label, and that neither the Public Suffix List nor the LOTS
# project (Living Off Trusted Sites) has.
_MORE_TENANTS = (
    "azurecr.io", "database.windows.net", "file.core.windows.net", "lhr.life", "loca.lt",
    "my.salesforce.com", "okta.com", "onmicrosoft.com", "portmap.io", "queue.core.windows.net",
    "r2.cloudflarestorage.com", "serveo.net", "service-now.com", "storage.googleapis.com",
    "table.core.windows.net", "vault.azure.net",
)  # fmt: skip
# LOTS has these for what strangers can put there, but their labels are the company's own.
_NOT_TENANTS = (
    "canva.com", "docusign.com", "doubleclick.net", "googleusercontent.com", "instagram.com",
    "twitter.com", "xiti.com",
)  # fmt: skip
# Under these a region or a service follows the customer's label, so only the whole name tells.
_REGIONAL = frozenset((
    "amazonaws.com", "backblazeb2.com", "bc.googleusercontent.com", "cloudapp.azure.com",
    "devtunnels.ms", "digitaloceanspaces.com", "linodeobjects.com", "on.aws", "oraclecloud.com",
    "pinggy.link", "ply.gg", "wasabisys.com", "web.core.windows.net",
))  # fmt: skip

_suffixes = cache(PublicSuffixList)
_registries = cache(lambda: PublicSuffixList(only_icann=True))


@lru_cache(maxsize=65_536)
def domain_of(name: str) -> str | None:
    """`example.co.uk` for `www.example.co.uk`. An address or a single label has none.

    Where anyone can rent a name, such as `tenant.sharepoint.com`, that name is the domain.
    """
    if "." not in name or ".." in name or name.rpartition(".")[2].isdigit():
        return None
    registered: str = _suffixes().privatesuffix(name) or name
    for rented, service in _with_parents(name):
        if len(rented) <= len(registered):
            break
        if service in _REGIONAL:
            return name
        if service in _tenants() or service in _dynamic():
            return rented
    return registered


def is_rented(domain: str) -> bool:
    """Whether a result of `domain_of` came from a hosting service, and not from a registry."""
    return domain.count(".") > 1 and _registries().privatesuffix(domain) not in (domain, None)


def is_dynamic(domain: str) -> bool:
    return domain.partition(".")[2] in _dynamic()


def _with_parents(name: str) -> Iterator[tuple[str, str]]:
    """A name and each of its endings, the longest first, beside the ending that follows it."""
    while parent := name.partition(".")[2]:
        yield name, parent
        name = parent


@cache
def _tenants() -> frozenset[str]:
    wildcards = (entry[1:] for entry in listed("lots-project") if entry.startswith("."))
    return frozenset((*wildcards, *_MORE_TENANTS)).difference(_NOT_TENANTS)


@cache
def _dynamic() -> frozenset[str]:
    return frozenset(entry.lstrip(".") for entry in listed("dynamic-dns"))


@lru_cache(maxsize=65_536)
def queried_domain(name: str) -> str | None:
    """The peer that a name in a DNS query belongs to.

    A name under no public suffix, such as `printer.local`, has none, and nor has a reverse lookup.
    """
    ending = name.rpartition(".")[2]
    is_public = ending in _FOR_EXAMPLES or _suffixes().publicsuffix(ending, accept_unknown=False)
    return domain_of(name) if is_public and ending != "arpa" else None


def checked_domain(text: str) -> str:
    """A domain that a user typed, spelled as the logs spell it. Raises ValueError for any other."""
    try:
        name = text.strip().removeprefix("*").strip(".").encode("idna").decode().lower()
    except UnicodeError:
        name = ""
    if len(name) > limits.NAME_LENGTH or not _NAME.fullmatch(name) or not domain_of(name):
        raise ValueError("give a name such as example.com, with no scheme, port or path")
    if not _suffixes().privatesuffix(name):
        raise ValueError(f"anyone can get a name under {name}, so give a longer one")
    return name
