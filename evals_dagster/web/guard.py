"""Decides who may use a server: one who has its token, under one of its own names, and from no other site's page.

It knows no web framework. `web.aiohttp_guard` and `web.asgi_guard` put it in front of an application.
"""

import hmac
import ipaddress
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode

_SCHEMES = ("token", "bearer")
_REFUSAL_HEADERS = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}


def new_token() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class Visit:
    method: str
    path: str
    query: str
    """Like the path, as it was sent."""
    headers: Mapping[str, str]
    """By lower-case name."""
    may_act: bool = False
    """Whether even a GET could change something, as one that opens a websocket can."""

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD") and not self.may_act

    @property
    def host(self) -> str:
        return self.headers.get("host", "").lower()


@dataclass(frozen=True)
class Answer:
    """What the guard says in the application's place."""

    status: int
    text: str = ""
    headers: Mapping[str, str] = field(default_factory=lambda: _REFUSAL_HEADERS)


@dataclass(frozen=True)
class Guard:
    token: str | None
    """None only for a port that just its one client can reach, or for routes that check a secret of their own."""
    names: tuple[str, ...] = ()
    """Host names that it answers to, beside localhost and IP addresses."""
    in_path: bool = False
    """Whether each path begins with the token. If not, a browser trades `?token=` for a cookie."""
    browsers_only: bool = False
    """With no token: whether all that may change something must name its origin, as a browser does."""
    remedy: str = "Open the whole address that evals printed. It is new each time."

    def check(self, visit: Visit) -> Answer | None:
        """None if the visit may go on."""
        # HTTP/1.0 lets a program name no host. A browser always names one.
        if "host" in visit.headers and not self._is_own_name(visit.host):
            return Answer(403, "This server does not answer to that host name.")
        if self._is_from_another_site(visit):
            return Answer(403, "This server does not answer the pages of other sites.")
        if self.token is None:
            return self._as_from_a_browser(visit, self.browsers_only)
        if self.in_path:
            has_token = self._is_token(visit.path.removeprefix("/").partition("/")[0])
            return None if has_token else Answer(403, self.remedy)
        scheme, _, sent = visit.headers.get("authorization", "").partition(" ")
        if scheme.lower() in _SCHEMES and self._is_token(sent.strip()):
            return None
        fields = parse_qsl(visit.query, keep_blank_values=True)
        if self._is_token(dict(fields).get("token", "")):
            is_a_page = visit.only_reads and "text/html" in visit.headers.get("accept", "")
            return self._signed_in(visit, fields) if is_a_page else None
        if any(
            _is_same(cookie.strip(), self._cookie(visit))
            for cookie in visit.headers.get("cookie", "").split(";")
        ):
            # A browser adds a cookie to any page's request, so it counts for a change only with an origin.
            return self._as_from_a_browser(visit, needs_origin=True)
        return Answer(403, self.remedy)

    def _is_token(self, text: str) -> bool:
        return _is_same(text, str(self.token))

    def _is_own_name(self, host: str) -> bool:
        """A site can point its own name at this machine, but not an IP address. Any port will do, for tunnels."""
        name, _ = _split(host)
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name == "localhost" or name in map(str.lower, self.names)
        return True

    def _is_from_another_site(self, visit: Visit) -> bool:
        """Another port of this machine is another site too. Only a link to a page may come from one."""
        headers = visit.headers
        if (origin := headers.get("origin")) is not None:
            return origin.lower() not in (f"http://{visit.host}", f"https://{visit.host}")
        follows_a_link = visit.only_reads and headers.get("sec-fetch-dest") == "document"
        return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not follows_a_link

    def _as_from_a_browser(self, visit: Visit, needs_origin: bool) -> Answer | None:
        if needs_origin and not visit.only_reads and "origin" not in visit.headers:
            return Answer(403, "Only this server's own pages may ask for that.")
        return None

    def _cookie(self, visit: Visit) -> str:
        """Browsers share cookies among a host's ports, so the name holds the port."""
        _, port = _split(visit.host)
        value = hmac.new(str(self.token).encode(), b"cookie", "sha256").hexdigest()
        return f"evals-{port if port.isdecimal() else 'default'}={value}"

    def _signed_in(self, visit: Visit, fields: list[tuple[str, str]]) -> Answer:
        """Takes the token out of the address bar. A path that began with two slashes would name another host."""
        query = urlencode([(name, value) for name, value in fields if name != "token"])
        location = "/" + visit.path.lstrip("/\\") + (f"?{query}" if query else "")
        cookie = f"{self._cookie(visit)}; Path=/; HttpOnly; SameSite=Lax"
        return Answer(303, headers={"Location": location, "Set-Cookie": cookie, "Cache-Control": "no-store"})


def _split(host: str) -> tuple[str, str]:
    """Its name and its port."""
    name, _, port = (
        host[1:].replace("]:", "]").partition("]") if host.startswith("[") else host.partition(":")
    )
    return name, port


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
