"""Values that only a stack's real key can decrypt are swapped for secrets that ours can."""

import hashlib
from base64 import b64decode, b64encode

import yaml

from kilonode.core.stack_files import entries, mapping, text

# One public passphrase and salt, so that any run can read any other's state. That state guards nothing real.
PASSPHRASE = "offline"
SALT = "v1:1gKKXx0S5Y0=:v1:IFbnZId8WkD6Sf1u:nBZOnJLsP6NOhd1POUCyyp3AGtplVw=="
# What Pulumi derives from those two, which takes half a second.
_KEY = b64decode("medCvvawwhfOS0w30giP/jRF7w3c1RPYUqrnxcWP9d4=")

STAND_IN = "https://encrypted.invalid/"
# For the settings that cannot be a URL, by a key on the way to them.
_OTHER_FORMS = {
    "labels": "encrypted",
    "taints": "encrypted:NoSchedule",
    "preload": "encrypted.invalid/image",
    "rootCertificate": "ZW5jcnlwdGVk",
    "sshPublicKey": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA",
}


def readable(node: yaml.Node, path: str, notes: list[str], stand_in: str = STAND_IN) -> yaml.Node:
    if isinstance(node, yaml.SequenceNode):
        items = [readable(item, f"{path}[{index}]", notes, stand_in) for index, item in enumerate(node.value)]
        return yaml.SequenceNode(node.tag, items)
    if not isinstance(node, yaml.MappingNode):
        return node
    children = entries(node)
    if list(children) == ["secure"] and isinstance(children["secure"], yaml.ScalarNode):
        notes.append(f"{path} is encrypted, so {stand_in} stands in for it. To try another value: --set {path}=VALUE")
        return mapping({"secure": text(_encrypted(stand_in))})
    return mapping({k: readable(v, f"{path}.{k}", notes, _OTHER_FORMS.get(k, stand_in)) for k, v in children.items()})


def _encrypted(value: str) -> str:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = hashlib.sha256(value.encode()).digest()[:12]
    return f"v1:{b64encode(nonce).decode()}:{b64encode(AESGCM(_KEY).encrypt(nonce, value.encode(), None)).decode()}"
