"""The kubeconfigs that a stack exports."""

from typing import Any

import yaml

from ..boot.machine import one_context
from ..config.people import Login
from ..machines import encode


def admin(name: str, url: str, ca: str, certificate: str, key: str) -> str:
    user = {"client-certificate-data": encode(certificate), "client-key-data": encode(key)}
    return _kubeconfig(name, url, ca, f"{name}-admin", user)


def for_login(name: str, url: str, ca: str, login: Login, tenant: str) -> str:
    """It holds no secret: kubectl asks a plugin for the token of whoever runs it."""
    client = login.client_id
    if login.issuer:
        arguments = ["oidc-login", "get-token", f"--oidc-issuer-url={login.issuer}", f"--oidc-client-id={client}"]
        if login.certificate_authority:
            arguments.append(f"--certificate-authority-data={encode(login.certificate_authority)}")
        plugin = {"command": "kubectl", "args": arguments}
    else:
        # Conditional Access refuses the default, a device code. AAD_LOGIN_METHOD overrides this flag.
        arguments = ["get-token", "--login=interactive", f"--client-id={client}", f"--server-id={client}"]
        plugin = {"command": "kubelogin", "args": [*arguments, f"--tenant-id={tenant}"]}
    protocol = {"apiVersion": "client.authentication.k8s.io/v1beta1", "interactiveMode": "IfAvailable"}
    return _kubeconfig(name, url, ca, f"{name}-login", {"exec": protocol | plugin})


def _kubeconfig(name: str, url: str, ca: str, user_name: str, user: dict[str, Any]) -> str:
    cluster = {"server": url, "certificate-authority-data": encode(ca)}
    return yaml.safe_dump(one_context(name, name, cluster, user_name, user))
