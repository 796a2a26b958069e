"""Whose tokens an API server takes."""

from typing import Any

from ...config.people import PREFIX, Login

# Azure's probes and our wait for the servers have no credentials. No other path takes a caller without them.
_OPEN_PATHS = ("/healthz", "/livez", "/readyz", "/version")
# For whoever reads the audit log. People can change these, so no right hangs on them.
_NAME = "claims.?preferred_username.orValue(claims.?upn.orValue(claims.?email.orValue('')))"


def config(login: Login | None, tenant: str) -> dict[str, Any]:
    return {
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "AuthenticationConfiguration",
        "anonymous": {"enabled": True, "conditions": [{"path": path} for path in _OPEN_PATHS]},
        **({"jwt": [_authenticator(login, url) for url in _issuers(login, tenant)]} if login else {}),
    }


def _issuers(login: Login, tenant: str) -> list[str]:
    """In Entra ID the application's manifest decides which of the two signs."""
    entra = [f"https://sts.windows.net/{tenant}/", f"https://login.microsoftonline.com/{tenant}/v2.0"]
    return [login.issuer] if login.issuer else entra


def _authenticator(login: Login, url: str) -> dict[str, Any]:
    trust = {"certificateAuthority": login.certificate_authority} if login.certificate_authority else {}
    # Past 200 groups Entra ID sends a pointer in their place. A plain `claim` would have the server follow it, fail,
    # and refuse the person. An expression does not, and the application's roles still arrive.
    groups = " + ".join(map(_list, ["groups"] if login.issuer else ["groups", "roles"]))
    return {
        "issuer": {"url": url, "audiences": [login.client_id], **trust},
        "claimMappings": {
            "username": {"claim": "sub" if login.issuer else "oid", "prefix": PREFIX},
            "groups": {"expression": f"({groups}).map(name, '{PREFIX}' + name)"},
            "extra": [{"key": "kilonode.io/name", "valueExpression": _NAME}],
        },
    }


def _list(claim: str) -> str:
    """Some issuers send a single value bare."""
    value = f"dyn(claims.?{claim}.orValue([]))"
    return f"(type({value}) == string ? [{value}] : {value})"
