"""Keeping a tracking server's credentials out of addresses and messages."""

import os
import re
from urllib.parse import unquote

# Up to the last @, since people leave such characters unescaped in a password.
LOGIN = re.compile(r"(?<=://)(?P<user>[^:/]*)(:(?P<password>.*))?@")
SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


def public_address(uri: str) -> str:
    """The address without its login, or the query in which a database's may hold one."""
    return uri if uri.startswith("sqlite:") else LOGIN.sub("", uri).partition("?")[0]


def move_login_to_environment(uri: str) -> str:
    """Return a web address without its login: MLflow quotes addresses in its errors and logs."""
    if not uri.startswith(("http://", "https://")) or not (login := LOGIN.search(uri)):
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(login["user"])
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(login["password"] or "")
    return LOGIN.sub("", uri)


def without_secrets(text: str, uri: str) -> str:
    login = LOGIN.search(uri)
    password = (login and login["password"]) or ""
    text = text.replace(uri, public_address(uri))
    for secret in filter(None, [password, unquote(password), *map(os.environ.get, SECRET_VARIABLES)]):
        text = text.replace(secret, "***")
    return text
