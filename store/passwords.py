"""Keeps the passwords of servers out of all that bdx says."""

import os
import re
from urllib.parse import unquote

SECRET_VARIABLES = ("BDX_DATABASE", "BDX_BROKER", "PGPASSWORD")


def passwords_in(address: str) -> list[str]:
    """Whatever could be a password, even in an address that is too malformed to parse."""
    before_host = re.findall(r"://[^:/]*:(.+)@", address)
    return [*before_host, *re.findall(r"(?i)password\s*=\s*([^&\s]+)", address)]


def scrub(text: str) -> str:
    """For text that bdx didn't write: mask the password in any URL, and any from the environment."""
    text = re.sub(r"(://[^:/\s]*:)\S+@", r"\1***@", text)
    text = re.sub(r"(?i)(password=)[^&\s]+", r"\1***", text)
    secrets = [found for name in SECRET_VARIABLES for found in passwords_in(os.environ.get(name, ""))]
    for secret in (*secrets, *map(unquote, secrets), os.environ.get("PGPASSWORD")):
        if secret:
            # Only as a whole word, or a short password would blot out parts of other words.
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text
