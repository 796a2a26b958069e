"""Recognises credentials in a text: by their own shape, or by the key, flag or command that they are given to."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

MASK = "REDACTED-"
"""With a number, what stands for a credential in a report. It is a plain word in every format."""
NAMED = "a key, token or password"

Syntax = Literal["data", "shell", "code"]


class Credential(NamedTuple):
    start: int
    end: int
    what: str
    """Empty for a value that only its being `secure:` makes one."""


_ARGUMENT = r"""(?:"(?P<a>[^"\n]+)"|'(?P<b>[^'\n]+)'|(?P<c>[^\s"';|&-][^\s"';|&]*))"""
_USER = r"\b(?:curl|ctr|crictl)\b(?:\\\n|[^\n|;]){0,400}?\s(?:-u|-U|--user|--proxy-user|--creds)[ =]?"
_PEM = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
# In each, the first of the groups a to e that matches is the value.
_SHAPES = [
    (what, re.compile(pattern))
    for what, pattern in (
        ("a private key", rf"{_PEM}(?:\s|\\n)*(?P<a>(?:[\w+/=:,\s]|\\[rn]|-(?!--))+)"),
        ("a bootstrap token", r"(?i:token)\W{1,4}(?<![\w.-])(?P<a>[a-z0-9]{6}\.[a-z0-9]{16})\b"),
        ("a bootstrap token", r"\A(?P<a>\w{6}\.[a-z0-9]{16})$"),
        ("a signed token", r"\b(?P<a>eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"),
        ("a storage key or signature", r"(?:AccountKey|[?&]sig)=(?P<a>[\w%+/=]{20,})"),
        ("a service's token", r"\b(?P<a>(?:gh[opsur]_|github_pat_|glpat-|dckr_pat_|nvapi-|xox[abp]-)[\w-]{20,})"),
        ("a service's token", r"\b(?P<a>hf_[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16}|[\w.~-]{3}\dQ~[\w.~-]{31,34})"),
        (
            "a password in a URL",
            r"""://[^\s/:"']*:(?!\d+(?:[/,;?]|\s))(?P<a>[^\s"]+?)@(?![^\s"',]*@(?!sha256:))(?!sha256:)[\w\[$]""",
        ),
        ("a password in a URL", r"""(?i:proxy)\w{0,20}["']?\s*[=:]\s*["']?[\w.-]+:(?P<a>[^\s"'/]+)@\w"""),
        ("a token in a URL", r"://(?P<a>[\w%.~-]{16,})@\w"),
        (NAMED, r"\b(?:Bearer|Basic) (?P<a>(?=[\w.~+/-]*[\d=])[\w.~+/-]{8,}=*)"),
        (NAMED, rf"""{_USER}(?P<q>["'])[^\s:]*:(?P<a>.+?)(?P=q)"""),
        (NAMED, rf"""{_USER}[^\s:"']*:(?P<a>\S+)"""),
        (NAMED, rf"\b(?:login|sshpass)\b(?:\\\n|[^\n|;&]){{0,400}}?\s-p[ =]?{_ARGUMENT}"),
        (NAMED, rf"\b(?:echo|printf)(?: -n| '?%s'?)? {_ARGUMENT} *\|[^\n|]*(?:--password-stdin|chpasswd)"),
        (NAMED, r"""-user[= ][\w.@-]*[a-z]:(?P<a>[^\s"']*[^\sa-z"'][^\s"']*)"""),
        (NAMED, r"\blogin\s+\S+\s+password\s+(?P<a>\S+)"),
        (NAMED, r"(?i)<(?:password|secret|token|apikey)>(?P<a>[^<\n]+)</"),
    )
]

_KEY = re.compile(
    r"""(?<![\w.-])(?:
        (?P<key>[\w.-]+) (?P<closed>\\?["'])? (?P<sign>
            =(?!=[ ]) (?:[ \t]+(?=["']))? | [ \t]+=(?![=~])[ \t]* | :(?!//)[ \t]* | (?<=["'])[ \t]*:[ \t]*
        )
      | (?P<flag>--[\w.-]+) (?:[ ]+|["'],\s*) (?!["']?-)
    )""",
    re.VERBOSE,
)
_VARIABLE = re.compile(r"""name["']?: *["']?(?P<key>[\w.-]+)["']?,?\s*["']?value["']?: *""")
_ENDINGS = (
    *("password", "passwd", "passphrase", "passcode", "secret", "token", "credential", "credentials", "authorization"),
    *("passwords", "tokens"),
    *(f"{kind}key" for kind in ("api", "access", "secret", "account", "private", "shared", "certificate", "auth")),
    *(f"{kind}key" for kind in ("subscription", "license", "encryption", "signing", "master", "registry", "app")),
)
_LAST_WORDS = ("pass", "pw", "pwd", "auth", "creds", "psk", "pat", "sas", "cookie", "bearer", "jwt")
_ENCODINGS = ("b64", "base64", "hex", "data", "value", "string", "plain", "header")
# The name of an etcd cluster, the names of Kubernetes Secrets, and words of sudo, adduser and systemd.
_NOT_CREDENTIALS = (
    *("initialclustertoken", "pullsecret", "tlssecret", "existingsecret", "nopasswd", "disabledpassword"),
    *("loadcredential", "importcredential", "conditioncredential"),
)
_ABOUT_ONE = ("file", "path", "dir", "name", "id", "ref", "url", "hash", "sha256", "digest", "fingerprint")
_CHOICES = "true|false|yes|no|on|off|none|null|enabled|disabled|required|optional|simple|basic|jwt|oidc|ldap|webhook"
_PATH = (
    r"(file://)?(/(etc|run|var|opt|srv|home|root|usr|mnt|tmp|dev|proc)|~|\.\.?)/[\w/.${}@-]*|[\w/.-]+\.(key|pem|crt)"
)
_NO_VALUE = re.compile(rf"(?i)({_CHOICES})(,\S+=.*)?|~|\\|\[\]|\{{\}}|\[secret\]|{MASK}\d+|{_PATH}")
_PLACEHOLDER = re.compile(r"\$\{\w+\}|\$[A-Z_][A-Z0-9_]*|\$\(.*\)|\{\{.*\}\}")
_QUOTED = re.compile(
    r'''"""(?P<a>(?s:.*?))"""|\'\'\'(?P<b>(?s:.*?))\'\'\'|"(?P<c>(?:\\(?s:.)|[^"\\])*)"|'(?P<d>(?:''|[^'])*)'|\\"(?P<e>.*?)\\"'''
)


def syntax_of(path: str, text: str) -> Syntax:
    """Where `$name` or a bare word may stand for a value that is elsewhere."""
    first = text.partition("\n")[0]
    if path.endswith((".py", ".js")) or (first.startswith("#!") and "python" in first):
        return "code"
    # A script that is only sourced has no first line to say so.
    is_script = first.startswith("#!") or path.endswith(".sh") or re.search(r"(?m)^(\w+ ?\(\) *\{|fi|done)$", text)
    return "shell" if is_script else "data"


@lru_cache(maxsize=512)
def find(text: str, syntax: Syntax, secure: frozenset[str] = frozenset()) -> list[Credential]:
    """In order, and apart. Under a key in `secure`, any value counts."""
    shaped = [
        Credential(*span, what)
        for what, pattern in _SHAPES
        for match in pattern.finditer(text)
        if not _is_reference(text, span := _span(match), syntax)
    ]
    found: list[Credential] = []
    for each in sorted([*shaped, *_keyed(text, syntax, secure)], key=lambda each: each.start):
        if found and each.start < found[-1].end:
            what = each.what if each in shaped and found[-1] not in shaped else found[-1].what
            found[-1] = Credential(found[-1].start, max(each.end, found[-1].end), what)
        else:
            found.append(each)
    return found


def is_credential(key: str, value: str) -> bool:
    """For a setting that is already data."""
    return _suits(key, value) and not _is_reference(value, (0, len(value)), "data")


def has_key(text: str, key: str) -> bool:
    return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(key)}\\?[\"']? *[=:]", text))


def is_lone(path: str, text: str) -> bool:
    """Whether a file, such as /etc/registry/password, is one credential and nothing else."""
    name = re.sub(r"\.(txt|csv)$", "", path.rpartition("/")[2])
    if re.search(r"tokens?\.csv$", path):  # kube-apiserver's --token-auth-file
        return "," in text
    return len(text.split()) == 1 and is_credential(name, text.strip())


def _span(match: re.Match[str]) -> tuple[int, int]:
    name = next(name for name in "abcde" if match.groupdict().get(name) is not None)
    return match.start(name), match.start(name) + len(match[name].rstrip())


@lru_cache(maxsize=4096)
def _strength(key: str) -> Literal["sure", "perhaps", "no"]:
    """`password` is sure to name a credential. `key` and `TOKEN_FOR_CI` perhaps do, and `tokenFile` does not."""
    words = [word.lower() for word in re.findall(r"(?i:b(?:ase)?64|sha256)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key)]
    while len(words) > 1 and words[-1] in _ENCODINGS:
        words.pop()
    joined = "".join(words)
    if not words or joined.endswith(_NOT_CREDENTIALS) or words[-1] in _ABOUT_ONE or "public" in words:
        return "no"
    if joined.endswith(_ENDINGS) or words[-1] in _LAST_WORDS:
        return "sure"
    return "perhaps" if {"key", *_ENDINGS} & set(words) else "no"


def _suits(key: str, value: str) -> bool:
    if _strength(key) != "perhaps":
        return _strength(key) == "sure" and not (key.lower().endswith("auth") and value in tuple("01tfTF"))
    return bool(
        re.fullmatch(
            r"(?=.*\d)(?=.*[a-zA-Z])([A-Za-z0-9+/]{16,}=*|(?=.*[a-z])(?=.*[A-Z])[\w~-]{16,}|[\da-f-]{36})", value
        )
    )


def _is_reference(text: str, span: tuple[int, int], syntax: Syntax) -> bool:
    """Whether a value is no credential itself: a switch, a path, or a variable that holds one."""
    value = re.sub(r"(?i)^(bearer|basic|token) +", "", text[slice(*span)].strip())
    if not value or _NO_VALUE.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return True
    if syntax == "shell":
        expands = text[span[0] - 1 : span[0]] != "'"
        return value == "%s" or (expands and bool(re.match(r"(\w+:)?(\$[\w{(@*]|`|<\()", value)))
    return syntax == "code" and bool(re.fullmatch(r"\{.*\}|%s", value))


def _keyed(text: str, syntax: Syntax, secure: frozenset[str]) -> Iterator[Credential]:
    for match in (*_KEY.finditer(text), *_VARIABLE.finditer(text)):
        key = (match["key"] or match["flag"]).lstrip("-")
        declared = key.rpartition(".")[2] in secure
        if declared or _strength(key) != "no":
            for start, end in _values(text, match, syntax):
                value = text[start:end]
                if _suits(key, value) and not _is_reference(text, (start, end), syntax):
                    yield Credential(start, end, f"{NAMED} ({key})")
                elif declared and value and not value.startswith(MASK):
                    yield Credential(start, end, "")


def _values(text: str, key: re.Match[str], syntax: Syntax) -> Iterator[tuple[int, int]]:
    """Where the values are that follow a key. A list has several."""
    start, line = key.end(), text[text.rfind("\n", 0, key.start()) + 1 : key.start()]
    sign = "" if key.re is _VARIABLE else key["sign"] or " "
    # An argument or a header that is quoted as a whole, with its key.
    opened = line[-1:] if line[-1:] in ("'", '"') and sign and not key["closed"] and key["key"] else ""
    is_entry = key["closed"] or re.search(r"(^[\s#-]*|[{,\[]\s*|\\n *)$", line) if sign else True
    is_header = opened and re.match(r"(?i)authorization|cookie|\w+-", key["key"])
    if sign.startswith(":") and not (is_entry or is_header):
        return  # Prose, as in "cannot read the secret: no such vault".
    if opened and (whole := _QUOTED.match(text, key.start() - 1)):
        yield start, _span(whole)[1]
    elif quoted := _QUOTED.match(text, start):
        yield _span(quoted)
    elif listed := re.compile(r"""\[\s*(?:(?:"(?:\\.|[^"\\])*"|'[^']*')[\s,]*)+\]""").match(text, start):
        yield from map(_span, _QUOTED.finditer(text, start, listed.end()))
    elif syntax != "code" and (span := _bare(text, start, line, sign, syntax)):
        yield span


def _bare(text: str, start: int, before: str, sign: str, syntax: Syntax) -> tuple[int, int] | None:
    indent = len(re.split(r"[^ -]", before)[0])
    deeper = rf"(?:\n {{{indent + 1},}}\S.*)"
    if sign in ("=", " "):
        alone = syntax == "data" and not before.strip() and sign == "="  # An environment file's value runs on.
        pattern = r"(?P<a>[^\s]\S*(?: +(?![\\#-]|\w+=)\S+)*)" if alone else r"(?P<a>[^\s\"';]+)"
    elif re.search(r"[{,]\s*[\"']?$", before):
        pattern = r"(?P<a>[^\s,{}\[][^,}\n]*)"
    elif sign.startswith(":"):
        # YAML: a block, a list, or a plain value with the lines that continue it.
        pattern = (
            rf"[|>][-+\d]*\n +(?P<a>.*{deeper}*)|\n *- (?P<b>(?!\S+:(\s|$)).+(?:\n *- .+)*)|(?P<c>[^\s{{].*{deeper}*)"
        )
        pattern += rf"|\n {{{indent + 1},}}(?P<d>(?!\S+:(\s|$)|[-#{{\[])\S.*{deeper}*)"
    else:
        pattern = r"(?P<a>[^\s{].*)"
    match = re.compile(pattern).match(text, start)
    if not match:
        return None
    first, last = _span(match)
    return first, first + len(re.split(r"\s+#", text[first:last])[0])
