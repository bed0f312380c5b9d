"""The installation's settings, read from `ESTRATOS_*` environment variables and the home. Loading changes nothing."""

import os
import re
import zoneinfo
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import tzlocal

from estratos.core.errors import EstratosError
from estratos.core.home import Home

LOOPBACK = ("127.0.0.1", "localhost", "::1")
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
GOOGLE = "https://accounts.google.com"


class BadSetting(EstratosError):
    code = "bad_setting"


@dataclass(frozen=True)
class EmbedderChoice:
    kind: Literal["none", "hub", "folder", "openai"]
    model: str = ""
    url: str = field(default="", repr=False)
    key: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        """What callers are told, which is never a path on the server."""
        names = {"none": "none", "folder": Path(self.model).name, "openai": f"openai:{self.model}"}
        return names.get(self.kind, self.model)


@dataclass(frozen=True)
class SignOn:
    """An OpenID Connect provider. The issuer is empty when there is none."""

    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    # People with an address at one of these need no invitation.
    domains: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        known = {"accounts.google.com": "Google", "login.microsoftonline.com": "Microsoft"}
        return known.get(urlsplit(self.issuer).netloc, "your work account") if self.issuer else ""


@dataclass(frozen=True)
class Config:
    home: Home
    embedded: bool
    # These two are empty until the first start has made them.
    database_url: str = field(repr=False)
    secret_key: str = field(repr=False)
    # Off for a pooler that cannot keep track of prepared statements.
    prepare: bool
    # Empty for the queue that lives in the database.
    broker_url: str = field(repr=False)
    host: str
    public_url: str
    rate_limit: int
    sign_on: SignOn
    log_level: str
    metrics_token: str = field(repr=False)
    backups_kept: int
    # 0 keeps them for good.
    receipt_days: int
    # Empty for the home's own folder.
    storage_url: str
    time_zone: str
    embedder: EmbedderChoice
    importance_weight: float


def load() -> Config:
    home = Home.locate()
    external = _url("DATABASE_URL", "postgresql", "postgres")
    return Config(
        home=home,
        embedded=not external,
        database_url=external or home.read("database-url"),
        secret_key=_secret("SECRET_KEY") or home.read("secret-key"),
        prepare=_choice("PREPARED_STATEMENTS", "on", "off") == "on",
        broker_url=_url("BROKER_URL", "redis", "rediss", "amqp", "amqps", "memory"),
        host=_get("HOST") or LOOPBACK[0],
        public_url=_public_url(),
        rate_limit=_count("RATE_LIMIT", 6000),
        sign_on=_sign_on(),
        log_level=_choice("LOG_LEVEL", "warning", "info", "error"),
        metrics_token=_secret("METRICS_TOKEN"),
        backups_kept=_count("BACKUPS_KEPT", 3, least=0),
        receipt_days=_count("RECEIPT_DAYS", 0, least=0),
        storage_url=_storage_url(),
        time_zone=_time_zone(),
        embedder=_embedder(),
        importance_weight=_fraction("IMPORTANCE_WEIGHT", 0.25),
    )


def url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _get(name: str) -> str:
    return os.environ.get(f"ESTRATOS_{name}", "").strip()


def _count(name: str, default: int, least: int = 1) -> int:
    value = _get(name) or str(default)
    if not value.isdecimal() or int(value) < least:
        raise BadSetting(f"ESTRATOS_{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def _fraction(name: str, default: float) -> float:
    value = _get(name) or str(default)
    if not re.fullmatch(r"[01]|0?\.\d+|1\.0+", value):
        raise BadSetting(f"ESTRATOS_{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def _embedder() -> EmbedderChoice:
    value = _get("EMBEDDER") or DEFAULT_MODEL
    if value.lower() == "none":
        return EmbedderChoice("none")
    if value.startswith("openai:") and (model := value.removeprefix("openai:")):
        url = _url("EMBEDDER_URL", "https", "http").rstrip("/") or "https://api.openai.com/v1"
        return EmbedderChoice("openai", model, url, _get("EMBEDDER_KEY"))
    if (folder := Path(value).expanduser()).is_dir() or folder.is_absolute():
        return EmbedderChoice("folder", str(folder.resolve()))
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", value):
        return EmbedderChoice("hub", value)
    raise BadSetting(
        f"ESTRATOS_EMBEDDER must be a model such as {DEFAULT_MODEL}, a folder, openai:MODEL or none, not {value!r}."
    )


def _url(name: str, *schemes: str) -> str:
    value = _get(name)
    prefixes = tuple(f"{scheme}://" for scheme in schemes)
    if value and not value.startswith(prefixes):
        # The value may hold a password, so it is not repeated.
        raise BadSetting(f"ESTRATOS_{name} must begin with {' or '.join(prefixes)}")
    return value


def _public_url() -> str:
    """The origin as a browser sends it: in lower case, and without the scheme's usual port."""
    value = _url("PUBLIC_URL", "https", "http").rstrip("/").lower()
    if not value:
        return ""
    try:
        parts = urlsplit(value)
        if parts.hostname and value == f"{parts.scheme}://{parts.netloc}" and "@" not in value and parts.port != 0:
            return value.removesuffix(":443" if parts.scheme == "https" else ":80")
    except ValueError:
        pass
    raise BadSetting("ESTRATOS_PUBLIC_URL must be a host and perhaps a port, such as https://memory.example.com")


def _sign_on() -> SignOn:
    needed = {name: _get(f"OIDC_{name}") for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")}
    if not any(needed.values()):
        return SignOn()
    if missing := [name for name, value in needed.items() if not value]:
        raise BadSetting(f"Single sign-on also needs ESTRATOS_OIDC_{missing[0]}.")
    issuer = needed["ISSUER"].removesuffix("/.well-known/openid-configuration").rstrip("/")
    # What the provider says is trusted because it comes over TLS.
    if not re.fullmatch(r"https://\S{1,190}|http://(127\.0\.0\.1|localhost)(:\d+)?(/\S*)?", issuer):
        raise BadSetting(f"ESTRATOS_OIDC_ISSUER must be an https:// address, such as {GOOGLE}")
    domains = _get("OIDC_DOMAINS").lower().replace(",", " ").replace("@", " ").split()
    return SignOn(issuer, needed["CLIENT_ID"], needed["CLIENT_SECRET"], tuple(domains))


def _storage_url() -> str:
    value = _url("STORAGE_URL", "s3")
    if value and not re.fullmatch(r"s3://[a-z0-9.-]+(/[\w./-]*)?", value):
        raise BadSetting("ESTRATOS_STORAGE_URL must be a bucket and perhaps a folder, such as s3://firm/estratos")
    return value


def _choice(name: str, default: str, *others: str) -> str:
    value = _get(name).lower() or default
    if value not in (default, *others):
        raise BadSetting(f"ESTRATOS_{name} must be {', '.join(others)} or {default}, not {value!r}.")
    return value


def _secret(name: str) -> str:
    value = _get(name)
    if value and len(value) < 32:
        raise BadSetting(f"ESTRATOS_{name} must have at least 32 characters.")
    return value


def _time_zone() -> str:
    name = _get("TIME_ZONE")
    try:
        return zoneinfo.ZoneInfo(name or tzlocal.get_localzone_name() or "UTC").key
    except (LookupError, ValueError, OSError):
        if name:
            raise BadSetting(f"ESTRATOS_TIME_ZONE must be a name such as Europe/London, not {name!r}.") from None
        return "UTC"
