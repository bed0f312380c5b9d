"""Django's settings, derived from the configuration. Importing them starts nothing and writes nothing."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from estratos.core import config, limits
from estratos.core.connection import django_database

CONFIG = config.load()

# Ranking multiplies small matrices, for which NumPy's own threads would only spin against the server's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

DEBUG = False
SECRET_KEY = CONFIG.secret_key
ROOT_URLCONF = "estratos.urls"
APPEND_SLASH = False
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.contrib.postgres",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "axes",
    "django_htmx",
    "mptt",
    "oauth2_provider",
    "taggit",
    "estratos.database",
    "estratos.accounts",
    "hierarchy",
    "memories",
]

MIDDLEWARE = [
    "estratos.api.middleware.api_shortcut",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "csp.middleware.CSPMiddleware",
    "estratos.dashboard.large_forms.refuse_unread",
]

DATABASES = {"default": django_database(CONFIG)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_TZ = True
TIME_ZONE = CONFIG.time_zone

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "/login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
# An office shares one address, and a stranger must not be able to lock someone out: so count the two together.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "estratos.dashboard.guessing.counted_name"
# A failed attempt is stored with its form, where these two can hold a client's path or a memory's text.
AXES_SENSITIVE_PARAMETERS = ["username", "next", "held"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
# The sign-in page shows a lock-out itself, with what was typed, in place of the middleware's bare answer.
SILENCED_SYSTEM_CHECKS = ["axes.W002"]

# Used codes and wrong guesses are kept here, so that every process knows of them.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "django_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
ACCOUNT_RATE_LIMITS = {"login_failed": "5/15m/key"}
MFA_TOTP_ISSUER = "Estratos"
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_ADAPTER = "estratos.dashboard.single_sign_on.Adapter"
# A link, because the content security policy lets no form lead to another site.
SOCIALACCOUNT_LOGIN_ON_GET = True
_provider = {
    "provider_id": "sso",
    "client_id": CONFIG.sign_on.client_id,
    "secret": CONFIG.sign_on.client_secret,
    "settings": {"server_url": CONFIG.sign_on.issuer, "oauth_pkce_enabled": True},
}
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider] if CONFIG.sign_on.issuer else []}}

CSRF_FAILURE_VIEW = "estratos.dashboard.pages.stale_form"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": ["'self'"] for kind in ("script", "style", "img", "font", "connect")},
        **{name: ["'none'"] for name in ("default-src", "base-uri", "frame-ancestors")},
        "form-action": ["'self'"],
    }
}

_public = urlsplit(CONFIG.public_url)
if CONFIG.public_url or CONFIG.host in config.LOOPBACK:
    ALLOWED_HOSTS = [config.url_host(name) for name in (*config.LOOPBACK, _public.hostname) if name]
else:
    # Opened to a network with no public URL: the names that people will use for this machine are unknown.
    ALLOWED_HOSTS = ["*"]
CSRF_TRUSTED_ORIGINS = [CONFIG.public_url] if CONFIG.public_url else []
if _public.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 180 * 24 * 60 * 60
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, _public.netloc
    MIDDLEWARE.insert(0, "estratos.api.middleware.behind_https")
    # These two would bind every name under the firm's domain, which is not ours to decide.
    SILENCED_SYSTEM_CHECKS += ["security.W005", "security.W021"]

TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "estratos.dashboard.navigation.sidebar",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "estratos.dashboard.components",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

MEDIA_ROOT = CONFIG.home.path / "files"
_storage = "bucket.BucketStorage" if CONFIG.storage_url else "folder.FolderStorage"
STORAGES = {
    "default": {"BACKEND": f"estratos.runtime.storage.{_storage}"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    # Operations authorise their own callers.
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "estratos.api.openapi.RouteSchema",
    "EXCEPTION_HANDLER": "estratos.api.problems.handle_exception",
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Estratos",
    "DESCRIPTION": "A firm's shared memory for AI agents.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],
    # It would draw a document of every view, where ours is of the API alone.
    "ENABLE_DJANGO_DEPLOY_CHECK": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

OAUTH2_PROVIDER_APPLICATION_MODEL = "oauth2_provider.Application"
OAUTH2_PROVIDER: dict[str, Any] = {
    "OAUTH2_VALIDATOR_CLASS": "estratos.api.oauth.Validator",
    "ACCESS_TOKEN_GENERATOR": "estratos.api.oauth.new_secret",
    "REFRESH_TOKEN_GENERATOR": "estratos.api.oauth.new_secret",
    "ACCESS_TOKEN_EXPIRE_SECONDS": 60 * 60,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 90 * 24 * 60 * 60,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    # What a connection may do is the folder and the level that its person chose.
    "SCOPES": {"memory": "Use the firm's memory"},
    "OIDC_ISS_ENDPOINT": CONFIG.public_url,
    "DCR_ENABLED": True,
    "ALLOW_LOCALHOST_LOOPBACK": True,
    "ALLOWED_REDIRECT_URI_SCHEMES": ["https", "http", "cursor", "vscode", "vscode-insiders", "windsurf"],
    "OAUTH2_GRANT_TYPES_SUPPORTED": ["authorization_code", "refresh_token"],
    "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": ["none", "client_secret_post", "client_secret_basic"],
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
    **{
        f"COMPLIANT_BCP_RFC9700_{rule}": True
        for rule in ("IMPLICIT_GRANT", "PASSWORD_GRANT", "PKCE_METHOD", "AUTHZ_RESPONSE_ISS", "TOKEN_STORAGE")
    },
}

# Registration allows http only for loopback, where desktop assistants listen.
SILENCED_SYSTEM_CHECKS += ["oauth2_provider.W008"]

CELERY_BEAT_SCHEDULE: dict[str, dict[str, Any]] = {
    "end-lapsed-connections": {"task": "hierarchy.tasks.end_lapsed_connections", "schedule": 60 * 60},
    "forget-ended-sign-ins": {"task": "hierarchy.tasks.forget_ended_sign_ins", "schedule": 60 * 60},
    "forget-old-answers": {"task": "memories.tasks.forget_old_answers", "schedule": 60 * 60},
    "forget-old-receipts": {"task": "memories.tasks.forget_old_receipts", "schedule": 60 * 60},
    "daily-backup": {"task": "estratos.runtime.kept_backups.daily", "schedule": 10 * 60},
    "embed": {"task": "memories.tasks.embed", "schedule": 15},
    "scan-for-audit": {"task": "memories.tasks.scan_for_audit", "schedule": 60 * 60},
    "extract-text": {"task": "memories.tasks.extract_text", "schedule": 60},
    "remove-loose-files": {"task": "memories.tasks.remove_loose_files", "schedule": 60 * 60},
    "retry-failed-embeddings": {"task": "memories.tasks.retry_failed_embeddings", "schedule": 60 * 60},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "estratos.core.logs.JsonLines"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": CONFIG.log_level.upper()} for name in ("estratos", "hierarchy", "memories")},
        # Failed requests and tasks get lines of our own.
        **{name: {"level": "CRITICAL"} for name in ("django.request", "celery.app.trace")},
        # A 4xx is the caller's mistake. Django logs those as warnings, and the suspicious ones as errors.
        "django": {"handlers": [], "level": "ERROR"},
        "axes": {"level": "ERROR"},
        "bs4": {"level": "ERROR"},
        "django.security": {"level": "CRITICAL"},
        "uvicorn.error": {"level": "ERROR"},
    },
}
