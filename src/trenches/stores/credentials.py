"""Finds a store's address and credentials where the providers' own tools look for them."""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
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
    endpoint = (
        variable("AWS_ENDPOINT_URL_S3")
        or variable("AWS_ENDPOINT_URL")
        or variable("AWS_ENDPOINT")
        or session.get_scoped_config().get("endpoint_url")
    )
    if endpoint:
        config["endpoint"] = endpoint = endpoint.rstrip("/")
    if (credentials := session.get_credentials()) is None:
        return Access(config | {"skip_signature": True}, endpoint)

    def current_keys() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _TRUSTED_FOR,
        }

    current_keys()  # A role or a sign-on that has lapsed fails here.
    return Access(config, endpoint, current_keys)
