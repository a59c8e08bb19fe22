"""Finds a store's address and credentials where the providers' own tools look for them."""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from trenches.errors import StoreError, missing_extra

with missing_extra("stores"):
    import botocore.exceptions
    import botocore.session

_TRUSTED_FOR = timedelta(minutes=9)  # botocore renews credentials that have under ten left.


class Access(NamedTuple):
    config: dict[str, Any]
    """As obstore takes it."""
    endpoint: str | None
    current_keys: Callable[[], dict[str, Any]] | None = None
    """If it is given, obstore looks for no credentials itself."""
    certificates: bytes | None = None
    """More authorities to trust, as PEM."""


def access_to(scheme: str) -> Access:
    if scheme == "gs":
        if not (host := os.environ.get("STORAGE_EMULATOR_HOST")):
            return Access({}, os.environ.get("GOOGLE_BASE_URL"))
        endpoint = (host if "://" in host else f"http://{host}").rstrip("/")
        # An upload ignores skip_signature. Without a token, it would ask Google's metadata address.
        token = {"token": "emulator", "expires_at": None}
        return Access({"base_url": endpoint, "skip_signature": True}, endpoint, lambda: token)
    try:
        return _access_to_s3()
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        # Other messages may quote a credentials file, or what a program printed.
        is_safe = isinstance(error, botocore.exceptions.ProfileNotFound)
        cause = str(error) if is_safe else type(error).__name__
        raise StoreError(f"The AWS credentials cannot be loaded: {cause}.") from None


def _access_to_s3() -> Access:
    session, variable = botocore.session.Session(), os.environ.get
    region = variable("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    config: dict[str, Any] = {"region": region}
    endpoint, certificates = _endpoint(session, region), _certificates(session)
    if endpoint:
        config["endpoint"] = endpoint = endpoint.rstrip("/")
    credentials = session.get_credentials()
    if credentials is None:
        return Access(config | {"skip_signature": True}, endpoint, None, certificates)

    def current_keys() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _TRUSTED_FOR,
        }

    current_keys()  # A role or a sign-on that has lapsed fails here.
    return Access(config, endpoint, current_keys, certificates)


def _endpoint(session: Any, region: str) -> str | None:
    """Return the endpoint that is configured, in boto3's order."""
    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return f"https://s3.{region}.amazonaws.com"
    for name in "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT":
        if os.environ.get(name):
            return os.environ[name]
    profile = session.get_scoped_config()
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    if "services" in profile and not services:
        raise StoreError(f"The AWS config file has no section [services {profile['services']}].")
    return (services.get("s3") or {}).get("endpoint_url") or profile.get("endpoint_url")


def _certificates(session: Any) -> bytes | None:
    name = session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
    if not name:
        return None
    path = Path(name).expanduser()
    try:
        files = path.glob("*.[0-9]") if path.is_dir() else [path]  # As OpenSSL names them.
        return b"\n".join(file.read_bytes() for file in files)
    except OSError as error:
        raise StoreError(f"{name}: the CA bundle cannot be read: {error.strerror}.") from None
