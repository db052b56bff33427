"""The user's key: which server gets it, and keeping it out of all that a server says."""

import html
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from urllib.parse import unquote

import httpx

from bench.core.errors import InputError

KEY_VARIABLE, HOSTS_VARIABLE = "BENCH_API_KEY", "BENCH_API_KEY_HOST"
#: Services show a key's last four characters, so that is the shortest part that is hidden.
SHORTEST_PART = 4
#: A name may share a few letters with a secret by chance, as `review` does with `preview`.
ECHO = 8
MAX_QUOTED = 200


def key_for(url: httpx.URL) -> str:
    """Empty, if there is none or it is for another server."""
    key = _key()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} has characters that no key has. Set it again.")
    hosts = _key_hosts()
    return key if not hosts or any(_is_at(url, host) for host in hosts) else ""


def require_one_owner(urls: Iterable[httpx.URL]) -> None:
    """Before a run calls any of its servers."""
    servers = dict.fromkeys(map(server_of, urls))
    if _key() and len(servers) > 1 and not _key_hosts():
        raise InputError(
            f"{KEY_VARIABLE} is set, and this run calls {len(servers)} servers: "
            f"{', '.join(servers)}. Say which one the key is for, as in "
            f"{HOSTS_VARIABLE}={next(iter(servers))}, or run each by itself."
        )


def server_of(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def is_on_this_machine(url: httpx.URL) -> bool:
    with suppress(ValueError):
        address = ip_address(url.host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return address.is_loopback or address.is_unspecified
    return bool(re.fullmatch(r"(.+\.)?localhost\.?|127(\.\d+){1,2}", url.host))


class Secrets:
    """The key, and whatever is in an address's query."""

    def __init__(self, url: httpx.URL) -> None:
        values = [part.partition("=")[2] or part for part in url.query.decode().split("&")]
        plain = [_plain(secret).lower() for secret in (_key(), *values)]
        # A form's decoder reads a plus as a space.
        plain += [secret.replace("+", " ") for secret in plain]
        self._parts = {part for secret in plain for part in _parts_of(secret)}
        self._echoes = {part for secret in plain for part in _parts_of(secret, ECHO)}

    def hidden_in_name(self, name: str) -> str:
        """Of a label or a model, which must otherwise stay as it is."""
        is_echo = not self._echoes.isdisjoint(_parts_of(_plain(name).lower(), ECHO))
        return self.hidden_in(name) if is_echo else name

    def quoted(self, text: str) -> str:
        """The start of something that the server said."""
        return " ".join(self.hidden_in(text[: 10 * MAX_QUOTED]).split())[:MAX_QUOTED]

    def hidden_in(self, text: str) -> str:
        """A server may echo a secret escaped, or cut short, so every part of one is hidden."""
        plain, hidden = _plain(text), set[int]()
        for start, part in enumerate(_parts_of(plain)):
            if part.lower() in self._parts:
                hidden.update(range(start, start + SHORTEST_PART))
        if not hidden:
            return text
        return re.sub(
            "\0+", "***", "".join("\0" if n in hidden else c for n, c in enumerate(plain))
        )


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def _key_hosts() -> list[str]:
    return os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()


def _is_at(url: httpx.URL, host: str) -> bool:
    """`host` may have a scheme. Without a port, it has its scheme's."""
    try:
        named = httpx.URL(host if "://" in host else f"{url.scheme}://{host}")
    except httpx.InvalidURL:
        raise InputError(f"{HOSTS_VARIABLE} must name a host, such as localhost:8080.") from None
    return server_of(named) == server_of(url)


def _parts_of(text: str, size: int = SHORTEST_PART) -> list[str]:
    return [text[n : n + size] for n in range(len(text) - size + 1)]


def _plain(text: str) -> str:
    """Without the escapes of JSON, HTML and URLs, however they are nested."""
    while True:
        plain = re.sub(r"\\u00([0-7][0-9a-fA-F])", lambda code: chr(int(code[1], 16)), text)
        plain = unquote(html.unescape(re.sub(r"\\([\\/\"'])", r"\1", plain)))
        if plain == text:
            return text
        text = plain
