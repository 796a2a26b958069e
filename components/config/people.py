"""The `login` and `teams` settings."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from .values import Count, Line, Section, matching, resource_id

PREFIX = "oidc:"
"""Before each user and group of `login`, so that no issuer can name `system:masters` or a service of ours."""

_GUID = re.compile(r"(?ai)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_OURS = re.compile("default|kube-.*|(kilonode|kueue|jobset)-system|node-agents")


def is_guid(text: str) -> bool:
    return bool(_GUID.fullmatch(text))


def _as_in_a_token(text: str) -> str:
    """The API server compares letter for letter, and an issuer writes a GUID in lower case."""
    if not (text := text.strip()):
        raise ValueError("is empty")
    return text.lower() if is_guid(text) else text


def _group(text: str) -> str:
    """Refuses what no token would hold. Another issuer's group may have commas, as a name from LDAP does."""
    if text.lower().startswith(PREFIX):
        raise ValueError(f"leave out {PREFIX}, which is added to each name")
    if _GUID.search(text) and not is_guid(text) and not re.search(r"\w", _GUID.sub("", text)):
        raise ValueError("wanted one GUID with nothing around it; give each group as an item of the list")
    return text


def _certificates(pem: str) -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    if "PRIVATE KEY" in pem:
        raise ValueError("holds a private key; give the certificate alone")
    try:
        return "".join(
            each.public_bytes(Encoding.PEM).decode() for each in x509.load_pem_x509_certificates(pem.encode())
        )
    except ValueError:
        raise ValueError("is not a certificate in PEM form") from None


def _free_namespace(name: str) -> str:
    if _OURS.fullmatch(name):
        raise ValueError("is a namespace of Kubernetes or of the add-ons; choose another name")
    return name


_Id = Annotated[Line, AfterValidator(_as_in_a_token)]
_Group = Annotated[_Id, AfterValidator(_group)]
Guid = Annotated[_Id, AfterValidator(matching(_GUID.pattern, "one GUID"))]
_Issuer = Annotated[
    str,
    AfterValidator(str.strip),
    AfterValidator(matching(r"(?a)https://[-\w.]+(:\d+)?(/[-\w.~%/]*)?", "an https URL with no login or query")),
]
_Container = Annotated[
    str,
    AfterValidator(
        matching(r"(?is).*/blobServices/default/containers/.*", "ACCOUNT_ID/blobServices/default/containers/NAME")
    ),
    resource_id("Microsoft.Storage/storageAccounts", r"[a-z0-9]{3,24}/blobServices/default/containers/[-a-z0-9]+"),
]
TeamName = Annotated[
    str,
    AfterValidator(matching(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", "up to 40 lower-case letters, digits and hyphens")),
    AfterValidator(_free_namespace),
]


class Login(Section):
    client_id: _Id = Field(description="The application whose tokens the API servers take.")
    admins: list[_Group] = Field(default=[], description="Groups that may do anything. In Entra ID, their object ids.")
    issuer: _Issuer | None = Field(
        default=None, description="An OIDC provider, exactly as in its tokens. Null takes the tenant's Entra ID."
    )
    certificate_authority: Annotated[str, AfterValidator(_certificates)] | None = Field(
        default=None, description="In PEM form, for an issuer whose certificate no public CA signed."
    )


class Team(Section):
    groups: list[_Group] = Field(default=[], description="The groups of `login` that work in the team's namespace.")
    nodes: dict[str, Annotated[Count, Field(ge=0)]] = Field(
        default={}, description="Its share: a number of nodes for each pool, or for a fabric such as `h100-0`."
    )
    pools: list[str] = Field(default=[], description="The pools that are wholly its share, less their `spares`.")
    file_systems: list[str] = Field(default=[], description="Those of `fileSystems` that it gets, each as a claim.")
    storage: list[_Container] = Field(default=[], description="The ids of blob containers that its pods may write.")
    read_only_storage: list[_Container] = Field(default=[], description="The ids of those that they may only read.")

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, values: Any) -> Any:
        return {} if values in (None, "") else values
