"""Keeps secrets out of everything that is printed, stored or uploaded."""

import functools
import json
import os
import re

MASK = "***"
# Shorter values, such as "1" or "true", would mask ordinary text.
_SHORTEST = 6
_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|AUTHORIZATION)S?(?![A-Z])"
    r"|(?:^|[_-])(?:KEY|AUTH|PAT|PASS|HEADERS?)(?:$|[_-])",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(?:FILE|PATH|DIR|SOCK)$", re.IGNORECASE)
_URL_LOGIN = re.compile(r"://[^/\s@:\"'<>]{0,256}:[^/\s@\"'<>]{1,4096}@")
_HEADER_FLAG = re.compile(
    r"(--(?:remote\w*|bes)_header[= ]['\"]?[\w-]+=)((?:(?:Bearer|Basic) )?[^\s'\"\\<&]+)"
)
_ENV_FLAG = re.compile(r"--\w+_env[= ](\w+)=(.+)", re.DOTALL)

_registered: set[str] = set()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NAMES_A_PLACE.search(name)


def register(secret: str) -> None:
    """Masks this value from now on, along with the token in a value like `Bearer TOKEN`."""
    _registered.update([secret, *secret.split()[-1:]])
    _secrets.cache_clear()


def register_arguments(arguments: list[str]) -> None:
    """Registers the header values and secret variables found among Bazel arguments."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        text = argument if argument.startswith("-") else f"{previous} {argument}"
        if header := _HEADER_FLAG.search(text):
            register(text[header.end(1) :])
        elif (variable := _ENV_FLAG.search(text)) and is_secret_name(variable[1]):
            register(variable[2])


@functools.cache
def _secrets() -> list[str]:
    values = _registered | {value for name, value in os.environ.items() if is_secret_name(name)}
    forms = {
        form
        for value in values
        for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1], *value.splitlines())
        if len(form) >= _SHORTEST
    }
    return sorted(forms, key=len, reverse=True)


def redact(text: str) -> str:
    """The text with every known secret, any login in a URL and any header flag masked."""
    for secret in _secrets():
        text = text.replace(secret, MASK)
    if "_header" in text:
        text = _HEADER_FLAG.sub(rf"\1{MASK}", text)
    return _URL_LOGIN.sub(f"://{MASK}@", text)
