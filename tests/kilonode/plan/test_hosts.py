import base64
import copy
import json

from kilonode.plan import capacity, pages
from tests.support.program.company import COMPANY


def callers(resources):
    found = json.loads(pages.as_json(capacity.plan("dev", resources)))["firewall"]
    return {host["name"]: (host["ports"], host["subnets"]) for host in found["hosts"]}


def test_the_hosts_follow_from_the_bakes_the_user_data_and_the_pods(preview):
    resources = preview("dev", *COMPANY).resources
    hosts = callers(resources)
    assert hosts["images.example.com"] == ([5000], ["bake"])
    assert hosts["login.example.com"] == ([443], ["api-servers"])
    assert hosts["developer.download.nvidia.com"] == ([443], ["bake"])
    assert hosts["registry-1.docker.io"] == ([443], ["workers"])
    assert hosts["github.com"] == ([443], ["bake", "etcd"])
    assert hosts["management.azure.com"] == ([443], ["api-servers", "bake-containers"])
    assert [name for name in hosts if name.endswith(("windows.net", "azure.net", "local")) or name[0].isdigit()] == []
    assert "raw.githubusercontent.com" not in hosts  # Only InfiniBand's bake needs it.
    text = pages.text(capacity.plan("dev", resources))
    assert all(name in text for name in hosts) and "Public addresses: 0." in text


def test_a_mirror_takes_the_place_of_all_that_a_bake_downloads_but_debians_packages(preview):
    resources = copy.deepcopy(preview("dev", *COMPANY).resources)
    for lines in (r.inputs["customize"][0]["inline"] for r in resources if "customize" in r.inputs):
        packed = lines[0].split()[1]
        script = base64.b64decode(packed).replace(b"MIRROR=''", b"MIRROR=https://mirror.example.com/kilonode")
        lines[0] = lines[0].replace(packed, base64.b64encode(script).decode())
    baked = {name for name, (_, subnets) in callers(resources).items() if "bake" in subnets}
    assert baked == {"mirror.example.com", "deb.debian.org", "debian-archive.trafficmanager.net"}


def test_a_plan_with_a_nat_gateway_has_no_firewall(preview):
    assert capacity.plan("dev", preview("dev").resources).firewall is None
