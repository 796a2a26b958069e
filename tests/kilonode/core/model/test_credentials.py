"""Credentials in each spelling: the rule finds them, and no report holds them."""

import base64
import gzip
import json
import random
import re
import shlex
import string
from contextlib import suppress

import pytest
import tomli_w
import typer
import yaml

from kilonode import cli
from kilonode.changes.preview import compare
from kilonode.components.boot.systemd import flags, unit
from kilonode.core.findings import Finding
from kilonode.core.report import Report, Resource, stack_of
from kilonode.policies.registry import RULES
from tests.support.policies.graph import encode

VALUE = "hunter2x"
RANDOM = "Zq8hunter2xK3vB7nM1pL5"
TOML, YAML, JSON, UNIT, SCRIPT = "/etc/a.toml", "/etc/a.yaml", "/etc/a.json", "/etc/a.service", "/opt/a.sh"
WRAPPED = base64.encodebytes(b"# " + b"-" * 45 + b"\npassword: hunter2x\n" * 3).decode()
HELD = [
    (TOML, '[auth]\nusername = "me"\npassword = "hunter2x"'),
    (TOML, "Password='hunter2x'"),
    (TOML, 'password = """\nfirst\nhunter2x"""'),
    (TOML, 'password = "$hunter2x"'),
    (TOML, 'password = "/hunter2x/"'),
    (TOML, 'password = "a \\" hunter2x #"'),
    (TOML, 'auth = { username = "me", password = "hunter2x" }'),
    (TOML, f'auth = "{encode("me:hunter2x")}"'),
    (TOML, 'identitytoken = "hunter2x"'),
    (TOML, 'Authorization = [\n    "Bearer hunter2x",\n]'),
    (TOML, 'X-Api-Key = ["hunter2x"]'),
    (TOML, 'endpoint = ["https://me:hunter2x@registry.example"]'),
    (TOML, 'endpoint = "https://me:a@b/hunter2x@registry.example/v2"'),
    (TOML, f'endpoint = "https://{RANDOM}@registry.example"'),
    (TOML, 'endpoint = "https://registry.example/v2?access_token=hunter2x"'),
    (TOML, 'Env = ["A=b", "AWS_SECRET_ACCESS_KEY=a hunter2x"]'),
    (TOML, f'anything = "{encode("me:hunter2x")}"'),
    (YAML, "password: two words hunter2x # note"),
    (YAML, "users:\n- token: hunter2x\n  name: me"),
    (YAML, "clientSecret: |\n  first\n  hunter2x\nnext: 1"),
    (YAML, "password: first\n  hunter2x\nnext: 1"),
    (YAML, "password:\n  hunter2x\nnext: 1"),
    (YAML, "login: {user: me, pass: hunter2x}"),
    (YAML, "headers:\n  Authorization:\n  - Basic hunter2x"),
    (YAML, "env:\n- name: DB_PASSWORD\n  value: hunter2x"),
    (YAML, f"client-key-data: {RANDOM}"),
    (YAML, "password: hunter2x\r\nnext: 1\r\n"),
    (YAML, 'args: ["--password", "hunter2x"]'),
    (JSON, '{"aadClientSecret":"hunter2x"}'),
    (JSON, json.dumps({"staticPodURLHeader": {"Authorization": ["Bearer hunter2x"]}}, indent=2)),
    (JSON, json.dumps({"inner": json.dumps({"password": "hunter2x"})})),
    (JSON, json.dumps({"key": RANDOM})),
    (JSON, json.dumps({"tokens": ["hunter2x"]})),
    (UNIT, "ExecStart=/bin/a \\\n  --oidc-client-secret=hunter2x \\\n  --v=2"),
    (UNIT, "ExecStart=/bin/a --discovery_password hunter2x"),
    (UNIT, 'ExecStart=/bin/a "--discovery-password=$$ hunter2x"'),
    (UNIT, "ExecStart=/bin/a --discovery-user=me:hunter2x"),
    (UNIT, "Environment=HTTPS_PROXY=me:hunter2x@proxy:3128"),
    (UNIT, f"Environment=TOKEN_FOR_CI={RANDOM}"),
    (SCRIPT, "export PGPASSWORD='$hunter2x'"),
    (SCRIPT, 'curl -H "Authorization: token hunter2x" https://a.example'),
    (SCRIPT, "curl -fsS -u me:hunter2x https://a.example"),
    (SCRIPT, "ctr images pull \\\n  --user 'me:a hunter2x' a.example/b"),
    (SCRIPT, "docker login -u me -p hunter2x a.example"),
    (SCRIPT, "echo hunter2x | docker login -u me --password-stdin"),
    (SCRIPT, "echo 'root:hunter2x' | chpasswd"),
    (SCRIPT, f"echo {encode(json.dumps({'auths': {'a': {'auth': encode('me:hunter2x')}}}))} | base64 -d >a"),
    (SCRIPT, f"base64 -d <<EOF\n{WRAPPED}EOF"),
    (SCRIPT, f"echo {base64.b64encode(gzip.compress(b'token=hunter2x', mtime=0)).decode()} | base64 -d | gunzip"),
    (SCRIPT, "fetch ghp_hunter2xAAAAAAAAAAAAAAAAAAAAAAAAAAAA"),
    ("/opt/a.py", 'client = Client(api_key="hunter2x")'),
    ("/root/.netrc", "machine a.example login me password hunter2x"),
    ("/etc/registry/password", "hunter2x\n"),
    ("/etc/kubernetes/tokens.csv", "hunter2x,admin,1,system:masters\n"),
    ("/etc/a.pem", "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\nhunter2x\n-----END OPENSSH PRIVATE KEY-----\n"),
]
HARMLESS = [
    (YAML, "tokenFile: /etc/kubernetes/token\nclient-key: /var/lib/kubelet/client.pem\npassword_file: pass.txt"),
    (YAML, "authorization:\n  mode: Webhook\nauthentication: {}\nsecret:\n  secretName: webhook"),
    (YAML, "automountServiceAccountToken: false\ntopologyKey: kubernetes.io/hostname\npassword: ''"),
    (YAML, 'password: "${PASSWORD}"\ntoken: "{{ token }}"\nimagePullSecret: registry'),
    (JSON, '{"registerWithTaints": [{"key": "nvidia.com/gpu-a100-80gb", "value": "present"}]}'),
    (JSON, '{"featureGates": {"KubeletServiceAccountTokenForCredentialProviders": true}}'),
    (TOML, 'sandbox = "registry.example:5000/pause@sha256:' + "ab12" * 16 + '"\nurl = "https://a.example:443/b@c"'),
    (UNIT, "ExecStart=/bin/etcd --initial-cluster-token=etcd-main --client-cert-auth=true --auth-token=simple"),
    (UNIT, "ExecStart=/bin/a --enable-bootstrap-token-auth --anonymous-auth=0 --feature-gates=AToken=true,B=false"),
    (UNIT, "ExecStart=/bin/a --node-labels=auth=oidc,b=c --service-account-key-file=sa.pub"),
    (SCRIPT, 'token=$(fetch)\ncurl -u "me:$token" -H "Authorization: Bearer ${token}" "https://me:$token@a.example"'),
    (SCRIPT, 'echo "$PASSWORD" | docker login --password-stdin\nmkdir -p /a\ndie "cannot read the secret: no vault"'),
    (SCRIPT, "echo 'me ALL=(ALL) NOPASSWD:ALL'\ngit clone ssh://git@a.example/b\ndocker run -u 1000:1000 -p 80:80 a"),
    (SCRIPT, "kubeadm join --token $TOKEN --discovery-token-ca-cert-hash sha256:" + "ab12" * 16),
    (UNIT, "LoadCredential=key:/etc/key\nExecStart=adduser --disabled-password me"),
    ("/opt/a.py", 'token = answer["access_token"]\ndef log_in(password: str):\n    send(password=password)'),
]


def vm(*files, name="vm", op="create", tags=None, **config):
    entries = [{"path": path, "content": content} for path, content in files]
    return booted(encode("#cloud-config\n" + yaml.safe_dump({"write_files": entries, **config})), name, op, tags)


def booted(user_data, name="vm", op="create", tags=None):
    inputs = {"hardwareProfile": {"vmSize": "Standard_D4ds_v5"}, "userData": user_data, "tags": tags or {}}
    return azure("compute:VirtualMachine", name, op, **inputs)


def azure(token, name, op="create", **inputs):
    return Resource(f"urn:pulumi:s::p::azure-native:{token}::{name}", f"azure-native:{token}", name, op, False, inputs)


def judged(*resources, rule="no-secrets-in-boot-data"):
    findings = RULES[rule].judge(stack_of(resources))
    return Report(list(resources), [Finding(f.rule, "waived", f.resource, f.message) for f in findings])


def unpacked(text):
    """With all that it holds in base64 or gzip, at any depth. This shares no code with what it checks."""
    found = [text]
    for packed in re.findall(r"[A-Za-z0-9+/]{8,}=*", re.sub(r"(?<=[A-Za-z0-9+/]{76})(\\n|\s)+", "", text)):
        with suppress(ValueError, OSError, EOFError):
            data = base64.b64decode(packed)
            found.append(unpacked((gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode()))
    return "\n".join(found)


@pytest.fixture
def shown(capsys):
    def show(report, *formats):
        for output in formats or ["json"]:
            with pytest.raises(typer.Exit):
                cli._finish(report, output, "preview")
        return unpacked("".join(capsys.readouterr()))

    return show


@pytest.mark.parametrize(("path", "text"), HELD)
def test_a_credential_is_a_finding_and_is_in_no_report(shown, path, text):
    report = judged(vm((path, text)))
    assert VALUE in unpacked(json.dumps(report.json()))
    assert [finding for finding in report.findings if f" in {path}, wanted" in finding.message]
    assert VALUE not in shown(report)


@pytest.mark.parametrize(("path", "text"), HARMLESS)
def test_a_path_a_switch_or_a_variable_is_no_credential(path, text):
    machine = vm((path, text))
    report = judged(machine)
    report.redact()
    assert (report.findings, report.resources) == ([], [machine])


LOGIN = "#!/bin/sh\ndocker login -u me -p hunter2x\n"
MIME = (
    f"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Transfer-Encoding: base64\n\n{encode(LOGIN)}\n--b--\n"
)
PACKED = [{"path": "/a", "encoding": "gzip", "content": gzip.compress(b"password: hunter2x")}]
CARRIERS = {
    "a script": booted(encode(LOGIN)),
    "gzip": booted(base64.b64encode(gzip.compress(LOGIN.encode())).decode()),
    "MIME": booted(encode(MIME)),
    "a packed file": vm(write_files=PACKED),
    "a command as words": vm(runcmd=[["join", "--token", VALUE]]),
    "a user's password": vm(users=[{"name": "me", "plain_text_passwd": VALUE}]),
    "chpasswd": vm(chpasswd={"list": ["root:hunter2x"]}),
    "a comment": booted(encode("#cloud-config\n# password: hunter2x\nruncmd: []\n")),
    "broken YAML": booted(encode("#cloud-config\npassword: hunter2x\n[")),
    "no base64": booted(LOGIN),
    "a bake": azure(
        "virtualmachineimages:VirtualMachineImageTemplate",
        "bake",
        customize=[{"inline": [f"echo {encode(LOGIN)} | base64 -d > /tmp/a.sh"]}],
    ),
    "a run command": azure("compute:VirtualMachineRunCommandByVirtualMachine", "run", source={"script": LOGIN}),
    "its parameters": azure(
        "compute:VirtualMachineRunCommandByVirtualMachine", "run", parameters=[{"name": "TOKEN", "value": VALUE}]
    ),
    "an extension": azure("compute:VirtualMachineExtension", "script", settings={"script": encode(LOGIN)}),
}


@pytest.mark.parametrize("form", CARRIERS)
def test_boot_data_of_any_form_is_searched(shown, form):
    report = judged(CARRIERS[form])
    assert report.findings
    assert VALUE not in shown(report)


def member(password, op):
    """With a gate that repeats its file, as ours does."""
    ((path, text),) = unit("etcd.service", flags({"discovery-password": password, "name": "main-0"})).items()
    script = f"#!/bin/bash\n{shlex.join(['put', path, '0644', text])}\n"
    gate = azure("compute:VirtualMachineRunCommandByVirtualMachine", "gate", op, source={"script": script})
    return [vm((path, text), op=op), gate]


def test_a_changed_credential_shows_as_a_change_and_neither_side_in_any_format(shown):
    report = judged(*member('it\'s "new" Secret2', "update"))
    assert [finding.resource for finding in report.findings] == ["vm"]
    text = shown(compare(member("old$ Secret1", "create"), report), "text", "json", "markdown", "sarif")
    assert not re.search("Secret[12]|it's|old\\$", text)
    assert re.search(r"-.*password=REDACTED-1.*\n\+.*password=REDACTED-2", report.changes[0].diff)


def test_no_other_rule_quotes_a_credential():
    etcd = booted(encode("#!/bin/sh\netcd --quota-backend-bytes=https://me:hunter2x@a.example\n"))
    (finding,) = judged(etcd, rule="etcd-quota").findings
    assert "https://me:REDACTED-1@a.example" in finding.message


@pytest.mark.parametrize(
    ("setting", "file", "tag"),
    [
        ("kubelet.clusterDomain", '{"clusterDomain": "hunter"}', "a"),
        ("kubelet.clusterDNS[1]", '{"clusterDNS": ["a", "hunter"]}', "a"),
        ("sysctl.kernel.domainname", "kernel.domainname = hunter", "a"),
        ("labels.example.com/team", "--node-labels=a=b,example.com/team=hunter,c=d", "template_label_example.com_team"),
        (("kubelet.a," * 30)[:238], '{"a": 1, "omitted": "hunter"}', "a"),
        ("taints[0]", '{"registerWithTaints": [{"key": "a", "value": "hunter"}]}', "template_taint_a"),
    ],
)
def test_a_secure_setting_is_named_and_its_value_is_in_no_report(shown, setting, file, tag):
    path = f"cluster.pools.cpu.{setting}"
    report = judged(
        vm(("/etc/a", file), tags={"max": "1", "kilonode-secure-settings": path, tag: "hunter" * (tag != "a")})
    )
    assert [path.partition(",")[0] in finding.message for finding in report.findings] == [True]
    assert "hunter" not in shown(report)


def test_any_password_in_the_forms_that_we_write_is_found_and_masked_whole():
    chance = random.Random(11)
    forms = {
        TOML: lambda value: tomli_w.dumps({"auth": {"password": value}}),
        JSON: lambda value: json.dumps({"headers": {"X-Token": [value]}}, indent=2),
        YAML: lambda value: yaml.safe_dump({"user": {"password": value}}, width=20),
        UNIT: lambda value: next(iter(unit("etcd.service", flags({"a-secret": value, "v": 2})).values())),
    }
    for _ in range(40):
        odd = ["".join(chance.choices(string.punctuation + "  aé1", k=chance.randrange(6))) for _ in range(3)]
        password = "QQ".join(odd)
        for path, write in forms.items():
            report = judged(vm((path, write(password))))
            assert report.findings, write(password)
            report.redact()
            assert "QQ" not in base64.b64decode(report.resources[0].inputs["userData"]).decode(), write(password)
