"""Changes to the nodes-7500 stack, and what each rule must say of them.

A case is (rule, behaviour, change, a part of the finding or None for a pass). Those that turn a practice off are the
sweep's mutations.
"""

import base64
import json

import yaml

from kilonode.core.model.azure import among
from kilonode.core.model.resources import Resource
from tests.support.policies.graph import UNKNOWN, encode

API, ETCD, WORKER = "api-servers", "etcd-main-0", "cpu-0"
PROFILE = "virtualMachineProfile"
KUBELET = "/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet\n"
KEY = "-----BEGIN EC PRIVATE KEY-----\n" + "A" * 64
LOCAL_DEVICES = r"/dev/disk/azure/local/by-serial[\s\\]+/dev/disk/azure/resource"
VNET, GROUP = "network:VirtualNetwork", "network:NetworkSecurityGroup"


def edit(*arguments):
    return lambda graph: graph.edit(*arguments)


def write(*arguments):
    return lambda graph: graph.write(*arguments)


def run(*arguments):
    return lambda graph: graph.run(*arguments)


def drop(*arguments):
    return lambda graph: graph.drop(*arguments)


THRESHOLD_TAG = "k8s.io_cluster-autoscaler_node-template_autoscaling-options_scaledownutilizationthreshold"


def flags(name, program, added):
    """After the flags that its unit has, so that these are read last."""
    return edit(name, r"ExecStart=(.*\\\n)*.*", rf"\g<0> {added}", f"/{program}.service")


def kubelet(**settings):
    return edit(WORKER, r"(?s).+", lambda config: json.dumps(json.loads(config[0]) | settings), "kubelet.yaml")


def add(kind, **body):
    inputs = {"kind": kind, "metadata": {"name": "added"}, **body}
    return lambda graph: graph.resources.append(Resource("kubernetes:any/v1:Any", "added", inputs))


def put(*arguments):
    return lambda graph: graph.set(*arguments)


def remove(*names):
    return lambda graph: graph.remove(*names)


def together(*changes):
    return lambda graph: [change(graph) for change in changes]


def unprotect(name, kind):
    return lambda graph: setattr(graph.find(name, kind), "protect", False)


def shrink_to(nodes):
    def change(graph):
        for scale_set in among(graph.resources, "compute:VirtualMachineScaleSet"):
            if "max" in scale_set.inputs["tags"]:
                scale_set.inputs["sku"]["capacity"] = 0
                scale_set.inputs["tags"]["max"] = str(nodes if scale_set.name == WORKER else 0)

    return change


def alerts(old, new, file="alerts.yaml"):
    def change(graph):
        data = graph.object("ConfigMap/kilonode-system/prometheus")["data"]
        assert old in data[file]
        data[file] = data[file].replace(old, new)

    return change


def prometheus(change):
    return lambda graph: change(graph.object("Deployment/kilonode-system/prometheus")["spec"])


def container(**settings):
    return prometheus(lambda spec: spec["template"]["spec"]["containers"][0].update(settings))


def volume(**settings):
    return prometheus(lambda spec: spec["template"]["spec"]["volumes"][0]["configMap"].update(settings))


def second_profile(graph):
    def change(match):
        config = yaml.safe_load(match[0])
        ours = config["profiles"][0]
        plain = yaml.safe_load(yaml.dump(ours).replace("Coscheduling", "PrioritySort"))
        return yaml.dump(config | {"profiles": [plain, ours | {"schedulerName": "batch"}]})

    graph.edit(API, r"(?s).+", change, "scheduler.yaml")


def idle_bake(graph):
    for template in among(graph.resources, "virtualmachineimages:VirtualMachineImageTemplate"):
        del template.inputs["customize"][0]["inline"][1:]


def bake(old, new):
    def change(graph):
        for template in among(graph.resources, "virtualmachineimages:VirtualMachineImageTemplate"):
            lines = template.inputs["customize"][0]["inline"]
            packed = lines[0].split()[1]
            lines[0] = lines[0].replace(packed, encode(base64.b64decode(packed).decode().replace(old, new)))

    return change


def rule(group, source, port="*", priority=90, access="Allow", **settings):
    added = {"name": "added", "priority": priority, "direction": "Inbound", "access": access, "protocol": "*"}
    added |= {"sourceAddressPrefix": source, "destinationPortRange": port, **settings}
    return lambda graph: graph.find(group, GROUP).inputs["securityRules"].append(added)


def separate_rule(graph):
    settings = {"priority": 90, "direction": "Inbound", "access": "Allow", "sourceAddressPrefix": "10.2.0.0/16"}
    graph.add("network:SecurityRule", "extra", {"networkSecurityGroupName": [graph.find("etcd", GROUP)]}, **settings)


def no_denial(graph):
    graph.find("etcd", GROUP).inputs["securityRules"].pop()


def peering(**settings):
    def change(graph):
        remote = {"id": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/nodes-2500"}
        sources = {"virtualNetworkName": [graph.find("spoke", VNET)]}
        graph.add("network:VirtualNetworkPeering", "shortcut", sources, remoteVirtualNetwork=remote, **settings)

    return change


def routes(*rows):
    def change(graph):
        entries = [{"addressPrefix": prefix, "nextHopType": hop} for prefix, hop in rows]
        table = graph.add("network:RouteTable", "table", routes=entries)
        graph.set("workers", "routeTable", UNKNOWN, "network:Subnet")
        graph.find("workers", "network:Subnet").sources["routeTable"] = [table]

    return change


def data(config_map, files):
    return lambda graph: graph.object(f"ConfigMap/kilonode-system/{config_map}")["data"].update(files)


def routing(**config):
    return data("alertmanager", {"alertmanager.yaml": yaml.safe_dump(config)})


def secret_routing(graph):
    add(
        "Secret", data={"alertmanager.yaml": encode(yaml.safe_dump({"route": {"receiver": "a"}, "receivers": [TOLD]}))}
    )(graph)
    volumes = graph.object("Deployment/kilonode-system/prometheus")["spec"]["template"]["spec"]["volumes"]
    volumes[1] = {"name": "routing", "secret": {"secretName": "added"}}


def gateway(audience):
    clients = {"vpnAuthenticationTypes": ["AAD", "Certificate"], "aadAudience": audience}
    return lambda graph: graph.add("network:VirtualNetworkGateway", "vpn", vpnClientConfiguration=clients)


def insecure_metrics(graph):
    pod = graph.object("Deployment/kube-system/metrics-server")["spec"]["template"]["spec"]
    pod["containers"][0]["args"].append("--kubelet-insecure-tls")


def admin_of_the_machines_ca(graph):
    graph.find("admin-1", "tls:LocallySignedCert").sources["caCertPem"] = [graph.find("ca", "tls:SelfSignedCert")]


TOLD = {"name": "a", "slack_configs": [{"api_url": "https://hooks.invalid"}]}
RECEIVER = routing(route={"receiver": "a"}, receivers=[TOLD])
HEARTBEAT = {"receiver": "a", "matchers": ["alertname=Watchdog"]}
BLOBS, GRANT, ROLE = "storage:BlobServiceProperties", "authorization:RoleAssignment", "authorization:RoleDefinition"
CONTRIBUTOR = "/providers/Microsoft.Authorization/roleDefinitions/ba92f5b4-2d11-453d-a403-e96b0029c9fe"
BY_TOKEN = {
    "roleRef": {"name": "system:certificates.k8s.io:certificatesigningrequests:nodeclient"},
    "subjects": [{"kind": "Group", "name": "system:bootstrappers"}],
}
AS_IT_IS = together()
NO_COSCHEDULING = edit(API, "Coscheduling", "PrioritySort", "scheduler.yaml")
GANG_GATE = edit(API, r"(bin/kube-(scheduler|apiserver)) ", r"\1 --feature-gates=GenericWorkload=true ", ".service")
GANG_API = edit(API, "bin/kube-apiserver ", r"\g<0>--runtime-config=scheduling.k8s.io/v1beta1=true ", ".service")
NATIVE = together(NO_COSCHEDULING, GANG_GATE, GANG_API)
THREE_MEMBERS = remove("etcd-main-3", "etcd-main-4")
THREE_SERVERS = put(API, "sku.capacity", 3)
ARP = "net.ipv4.neigh.default.gc_thresh3 = 4096\n"
OUTBOUND = {"direction": "Outbound", "destinationAddressPrefix": "10.2.0.0/15"}
TIMER, AUTOSCALER, SCHEDULER = "etcd-snapshot.timer", "cluster-autoscaler", "kube-scheduler"
UNLOADED = alerts("- alerts.yaml\n", "", "prometheus.yaml")
ALERTS = [{"alert": "A", "expr": f'apiserver_request_total{{code=~"{code}"}} > 1'} for code in ("429", "5..")]
OPERATORS_RULES = add("PrometheusRule", spec={"groups": [{"rules": ALERTS}]})
SHORT_TIMEOUT = '[plugins."io.containerd.cri.v1.images"]\nimage_pull_progress_timeout = "1m"\n'
SMALL_MEMBER = put(ETCD, "hardwareProfile.vmSize", "Standard_D2ds_v5")
IMPORTS = edit(WORKER, "version = 3", 'version = 3\nimports = ["conf.d/*.toml"]', ".toml")
NODE_RANGES = flags(API, "kube-controller-manager", "--allocate-node-cidrs")
DROP_IN = "/etc/systemd/system/etcd.service.d/more.conf"
ENCRYPTION = "resources: [{resources: [configmaps], providers: [{kms: {}}]}]"

H100 = put("gpu-0", "sku.name", "Standard_ND96isr_H100_v5")
_BY_RULE = {
    "etcd-dedicated": [
        ("beside a kubelet", write(ETCD, *KUBELET), "etcd beside kubelet"),
        ("beside a masked one", together(write(ETCD, *KUBELET), run(ETCD, "systemctl mask kubelet")), None),
    ],
    "etcd-quorum": [
        ("a member that nothing starts", drop("etcd-main-2", "etcd.service"), "etcd-main-2: found etcd.service"),
        ("four members", remove("etcd-main-4"), "found 4 in the main"),
        ("two for Events", remove("etcd-events-2"), "found 2 members"),
        ("three at 501 nodes", together(THREE_MEMBERS, shrink_to(501)), "at least 5 for 501 nodes"),
        ("three at 500 nodes", together(THREE_MEMBERS, shrink_to(500)), None),
        ("a majority in one zone", put("etcd-main-1", "zones", ["1"]), "3 of 5 members in zone 1"),
    ],
    "etcd-local-disk": [
        ("a mount that nothing starts", edit(ETCD, "Requires=kilonode-disk.service", "", ".service"), "on the OS disk"),
        ("the log on the OS disk", flags(ETCD, "etcd", "--wal-dir=/var/lib/wal"), "/var/lib/wal on the OS disk"),
        ("a data disk", edit(ETCD, LOCAL_DEVICES, "/dev/disk/azure/data/by-lun/0", ".service"), "by-lun/0"),
        ("the OS disk", edit(ETCD, "--data-dir=/srv/disk", "--data-dir=/srv/disk2"), "on the OS disk"),
        ("/mnt with its mount turned off", edit(ETCD, "--data-dir=/srv/disk", "--data-dir=/mnt"), "on the OS disk"),
        ("a size without one", put(ETCD, "hardwareProfile.vmSize", "Standard_D16s_v5"), "no local disk"),
        ("an unknown size", put(ETCD, "hardwareProfile.vmSize", UNKNOWN), "cannot be judged"),
    ],
    "etcd-quota": [
        ("more than the disk", flags(ETCD, "etcd", f"--quota-backend-bytes={700 * 2**30}"), "700 GiB on a disk"),
        (
            "no room for copies",
            together(SMALL_MEMBER, flags(ETCD, "etcd", f"-quota-backend-bytes {26 * 2**30}")),
            "25 GiB",
        ),
        ("just room", together(SMALL_MEMBER, flags(ETCD, "etcd", f"--quota-backend-bytes={25 * 2**30}")), None),
        ("2 GiB", edit(ETCD, r"(quota-backend-bytes=)\d+", r"\g<1>2147483648"), "(2 GiB)"),
        ("the default", edit(ETCD, r"--quota-backend-bytes=\d+", ""), "the default quota"),
        ("20 GiB", edit(ETCD, r"(quota-backend-bytes=)\d+", r"\g<1>21474836480"), None),
        ("unknown user data", put(ETCD, "userData", UNKNOWN), "cannot be judged: found userData unknown"),
    ],
    "etcd-events-separate": [
        ("machines that are gone", remove(*(f"etcd-events-{n}" for n in range(3))), "where no etcd runs"),
        (
            "a later override",
            flags(API, "kube-apiserver", "--etcd_servers_overrides=/events#https://10.4.0.11"),
            "0.11",
        ),
        ("another beside it", flags(API, "kube-apiserver", "--etcd-servers-overrides=/pods#https://a"), None),
        ("no override", edit(API, "/events#", "/pods#"), "no /events"),
        ("the same machines", edit(API, r"/events#https://[\d.]+", "/events#https://10.4.0.10"), "on 10.4.0.10"),
    ],
    "etcd-no-self-healing": [("in a set", put(ETCD, "virtualMachineScaleSet", {"id": "/set"}), "in a scale set")],
    "etcd-protected": [
        ("a timer that nothing enables", drop(ETCD, TIMER), "etcd-snapshot.timer never started"),
        ("one that waits for a reboot", drop(ETCD, "--now"), "not started until a reboot"),
        ("one that a reboot ends", run(ETCD, f"systemctl disable {TIMER}"), "not enabled for later boots"),
        ("a masked service", run(ETCD, "systemctl mask etcd-snapshot"), "etcd-snapshot.service masked"),
        ("a public container", put("etcd-main", "publicAccess", "Blob", "storage:BlobContainer"), "anyone can read"),
        ("a private one", put("etcd-main", "publicAccess", "None", "storage:BlobContainer"), None),
        ("a public account", put("snapshots", "allowBlobPublicAccess", True, "storage:StorageAccount"), "public"),
        ("a member", unprotect(ETCD, "compute:VirtualMachine"), "an etcd member"),
        ("the account", unprotect("snapshots", "storage:StorageAccount"), "the snapshot store"),
        ("a container", unprotect("etcd-main", "storage:BlobContainer"), "the snapshot store"),
        ("the vault", unprotect("vault", "microsoft.keyvault/vaults"), "the vault"),
        ("a CA key", unprotect("etcd-ca", "tls:PrivateKey"), "a CA key"),
        ("the encryption key", unprotect("encryption-key", "random:RandomBytes"), "the encryption key"),
        ("no upload", together(*(edit(f"etcd-main-{n}", "curl", "true") for n in range(5))), "no timer that saves"),
    ],
    "apiserver-count": [
        ("none that starts", drop(API, "kube-apiserver.service"), "kube-apiserver.service never started"),
        ("three when large", THREE_SERVERS, "at least 5 for 7,510 nodes"),
        ("three when small", together(THREE_SERVERS, shrink_to(500)), None),
    ],
    "apiserver-dedicated": [("beside a kubelet", write(API, *KUBELET), "with a kubelet")],
    "apiserver-self-healing": [
        ("no repair", put(API, "automaticRepairsPolicy.enabled", False), "repair off"),
        ("no health signal", put(API, f"{PROFILE}.extensionProfile", None), "no health signal"),
        ("a public front end", put("api", "frontendIPConfigurations.0", {}, "network:LoadBalancer"), "no internal"),
    ],
    "apiserver-memory": [
        ("32 GiB when large", put(API, "sku.name", "Standard_D8ds_v5"), "32 GiB, wanted at least 97.9 GiB"),
        ("32 GiB when small", together(put(API, "sku.name", "standard_d8ds_v5"), shrink_to(1000)), None),
        ("an unknown maximum", put(WORKER, "tags.max", UNKNOWN), "cannot be judged"),
    ],
    "apiserver-alerts": [
        ("not in rule_files", UNLOADED, "in a file that Prometheus loads"),
        ("by a pattern", alerts("- alerts.yaml", "- /etc/prometheus/a*.yaml", "prometheus.yaml"), None),
        ("another config", container(args=[]), "alert on 429"),
        ("no mount", container(volumeMounts=[]), "alert on 429"),
        ("a mount of other keys", volume(items=[{"key": "prometheus.yaml", "path": "prometheus.yaml"}]), "alert on"),
        ("no replica", prometheus(lambda spec: spec.update(replicas=0)), "alert on 429"),
        ("a chart's operator", together(UNLOADED, OPERATORS_RULES), None),
        ("a server that selects none", together(UNLOADED, OPERATORS_RULES, add("Prometheus", spec={})), "alert on"),
        ("no 429", alerts("429", "404"), "alert on 429"),
        ("no 5xx", alerts("5..", "4.."), "alert on 5xx"),
    ],
    "scheduler-bin-packing": [
        ("no scheduler", drop(API, f"{SCHEDULER}.service"), "kube-scheduler.service never started"),
        ("spreading", edit(API, "MostAllocated", "LeastAllocated"), "strategy LeastAllocated"),
        ("no GPU weight", edit(API, "nvidia.com/gpu", "pods", "scheduler.yaml"), "no weight for GPUs"),
        ("balancing", edit(API, "NodeResourcesBalancedAllocation", "ImageLocality"), "BalancedAllocation on"),
        ("default spreading", edit(API, "defaultingType: List", "defaultingType: System"), "topology spreading"),
        ("a config that no flag names", edit(API, r"--config=\S*scheduler.yaml", ""), "LeastAllocated"),
    ],
    "scheduler-gang": [
        ("only in a second profile", second_profile, "Coscheduling only in batch"),
        (
            "its own, turned off again",
            together(NATIVE, flags(API, SCHEDULER, "--feature-gates GenericWorkload=0")),
            "one by",
        ),
        ("its own, beside another gate", together(NATIVE, flags(API, SCHEDULER, "--feature-gates=Other=true")), None),
        ("none", NO_COSCHEDULING, "one by one"),
        ("two minors behind", bake("kube-scheduler:v0.35", "kube-scheduler:v0.34"), "v0.34 with Kubernetes 1.36"),
        ("Kubernetes' own", NATIVE, None),
        ("its own, with no API", together(NO_COSCHEDULING, GANG_GATE), "one by one"),
    ],
    "autoscaler-unready-guard": [
        ("never enabled", drop(API, f"{AUTOSCALER}.service"), "cluster-autoscaler.service never started"),
        ("false as a word", edit(API, "unready-enabled=false", "unready-enabled false"), "Go reads as true"),
        ("on again, with underscores", flags(API, AUTOSCALER, "--scale_down_unready_enabled=1"), "unready-enabled=1"),
        ("no scaling down", flags(API, AUTOSCALER, "--scale-down-enabled=F"), "--scale-down-enabled=false"),
        ("on", edit(API, "unready-enabled=false", "unready-enabled=true"), "unready-enabled=true"),
        ("the default", edit(API, "--scale-down-unready-enabled=false", ""), "the default"),
    ],
    "autoscaler-empty-nodes-only": [
        ("half used", flags(API, AUTOSCALER, "--scale-down-utilization-threshold=0.5"), "utilization-threshold=0.5"),
        ("GPUs", flags(API, AUTOSCALER, "--scale_down_gpu_utilization_threshold 1e-2"), "threshold=1e-2"),
        ("drains", edit(API, "--max-drain-parallelism=0", ""), "--max-drain-parallelism=1 by default"),
        ("plain pods", flags(API, AUTOSCALER, "--expendable-pods-priority-cutoff=1"), "cutoff=1"),
        ("borrowers", flags(API, AUTOSCALER, "--expendable-pods-priority-cutoff=0"), None),
        ("never empty", flags(API, AUTOSCALER, "--ignore-daemonsets-utilization=false"), "no node is empty"),
        ("in a tag", lambda graph: graph.find(WORKER).inputs["tags"].update({THRESHOLD_TAG: "0.5"}), "the tag"),
    ],
    "repair-limit": [
        ("too many", flags(API, "kilonode-repair", "--max-per-hour=376"), "376 repairs an hour"),
        ("a twentieth", flags(API, "kilonode-repair", "--max-per-hour=375"), None),
        ("off", flags(API, "kilonode-repair", "--max-per-hour=9999 --enabled=false"), None),
        ("in a small cluster", together(shrink_to(10), flags(API, "kilonode-repair", "--max-per-hour=21")), "most 20"),
    ],
    "parallel-image-pulls": [
        ("false as a word", flags(WORKER, "kubelet", "--serialize-image-pulls false"), "Pulls: true"),
        ("serial", edit(WORKER, r"(serializeImagePulls\W+)false", r"\1true"), "Pulls: true"),
        ("serial by a flag", edit(WORKER, "bin/kubelet ", "bin/kubelet --serialize-image-pulls "), "Pulls: true"),
        ("few downloads", edit(WORKER, "downloads = 10", "downloads = 4"), "downloads = 4"),
    ],
    "image-pull-timeout": [
        ("in an import", together(IMPORTS, write(WORKER, "/etc/containerd/conf.d/a.toml", SHORT_TIMEOUT)), "= 1m"),
        ("short", edit(WORKER, r"(progress_timeout = ).*", r'\1"29m59s"'), "29m59s"),
        ("in other units", edit(WORKER, r"(progress_timeout = ).*", r'\1"0.5h"'), None),
        ("in another version's section", edit(WORKER, "version = 3", "version = 2"), "5m0s"),
    ],
    "runtime-local-disk": [
        ("a masked mount", run(WORKER, "systemctl mask kilonode-disk"), "on the OS disk"),
        ("the OS disk", edit(WORKER, "/srv/disk/containerd", "/var/lib/containerd", ".toml"), "on the OS disk"),
        ("another snapshotter", edit(WORKER, '"overlayfs"', '"native"', ".toml"), "snapshotter native"),
    ],
    "preloaded-images": [
        ("a script that is written and never run", idle_bake, "a bake without"),
        ("a stock image", put(WORKER, f"{PROFILE}.storageProfile.imageReference", {"offer": "x"}), "marketplace"),
        ("an unbaked image", put(WORKER, f"{PROFILE}.storageProfile.imageReference.id", "/x"), "cannot be judged"),
        ("another sandbox", edit(WORKER, r"pause:[\d.]+", "pause:3.10", ".toml"), "a bake without"),
        ("nothing pinned", bake("pinned=pinned", "kept=yes"), "pins no image"),
    ],
    "arp-cache": [
        ("never applied", drop(WORKER, "systemd-sysctl.service"), "nothing applies"),
        ("applied by sysctl", together(drop(WORKER, "systemd-sysctl.service"), run(WORKER, "sysctl --system")), None),
        ("a later file", write(WORKER, "/etc/sysctl.d/99-late.conf", ARP), "gc_thresh3 = 4096"),
        ("an earlier file", write(WORKER, "/etc/sysctl.d/10-early.conf", ARP), None),
        ("a comment", edit(WORKER, r"(?m)^(net.ipv4.neigh.default.gc_thresh1)", r"# \1"), "gc_thresh1 = 128"),
    ],
    "spoke-isolation": [
        ("a peering with a spoke", peering(), "shortcut: found a peering"),
        ("a second peering that claims a gateway", peering(useRemoteGateways=True), "shortcut: found a peering"),
        ("a route through the hub", routes(("10.2.0.0/15", "VirtualNetworkGateway")), "a route for 10.2.0.0/15"),
        ("a default route", routes(("0.0.0.0/0", "VirtualAppliance")), "a route for 0.0.0.0/0"),
        ("one that drops the plan's", routes(("0.0.0.0/0", "VirtualAppliance"), ("10.2.0.0/15", "None")), None),
        ("one that drops a part", routes(("0.0.0.0/0", "VirtualAppliance"), ("10.2.0.0/16", "None")), "a route for"),
        ("all to a gateway", routes(("0.0.0.0/0", "VirtualNetworkGateway"), ("10.2.0.0/15", "None")), "a route for"),
        ("one that drops clusters", routes(("0.0.0.0/0", "VirtualAppliance"), ("10.0.0.0/8", "None")), None),
        ("an allow before the denial", rule("workers", "10.2.1.0/24", "80"), "admits cluster nodes-2500"),
        ("an allow after a denial", together(rule("etcd", "10.2.0.0/15"), rule("etcd", "*", "*", 80, "Deny")), None),
        ("a partial denial", together(rule("etcd", "10.2.0.0/15"), rule("etcd", "*", "22", 80, "Deny")), "admits"),
        ("a rule of its own", separate_rule, "extra: found"),
        ("Azure's default", no_denial, "AllowVnetInBound"),
        ("a range around the spoke", rule("etcd", "10.4.0.0/14"), "the networks around"),
        ("an outbound rule", rule("workers", "*", **OUTBOUND), "leads to cluster nodes-2500"),
        ("unknown rules", put("etcd", "securityRules", UNKNOWN, GROUP), "cannot be judged"),
    ],
    "scale-set-limits": [
        ("1,001 VMs", put(WORKER, "tags.max", "1001"), "up to 1,001 VMs"),
        ("a capacity above the max tag", put(WORKER, "sku.capacity", 1001), "up to 1,001 VMs"),
        ("overprovisioning by default", put(WORKER, "overprovision", None), "overprovisioning on"),
        ("one placement group", put(WORKER, "singlePlacementGroup", True), "one placement group"),
        ("a small subnet", put("workers", "addressPrefix", "10.5.0.0/17", "network:Subnet"), "32,763 addresses"),
    ],
    "private-api": [
        ("the kubelet", rule("workers", "Internet", "10250"), "the kubelet's port 10250"),
        ("its own port", together(kubelet(port=9250), rule("workers", "*", "9250")), "the kubelet's port 9250"),
        ("to all of Azure", rule("api-servers", "AzureCloud", "6443"), "port 6443 open"),
        ("the virtual network", rule("api-servers", "VirtualNetwork", "6443"), None),
        (
            "the virtual network, which a default route widens",
            together(routes(("0.0.0.0/0", "VirtualAppliance")), rule("workers", "VirtualNetwork", "22")),
            "SSH port 22",
        ),
        ("etcd's metrics", rule("etcd", "*", "2381"), "etcd's metrics port"),
        ("the API to all", rule("api-servers", "0.0.0.0/0", "6443"), "port 6443 open"),
        ("the API to half", rule("api-servers", "128.0.0.0/1", "6443"), "port 6443 open"),
        ("the API to an office", rule("api-servers", "203.0.113.0/24", "6443"), None),
        ("etcd in a range", rule("etcd", "Internet", "2000-3000"), "port 2379 open"),
        ("SSH", rule("workers", "*", "22"), "SSH port 22"),
        ("another port", rule("workers", "Internet", "443"), None),
        ("another protocol", rule("workers", "Internet", "22", protocol="Udp"), None),
    ],
    "no-secrets-in-boot-data": [
        ("in a bake", bake("MIRROR=''", "MIRROR=https://me:pw@mirror.example"), "a password in a URL in the bake"),
        ("a secure setting", put(WORKER, "tags.kilonode-secure-settings", "kubelet.maxPods"), "kubelet.maxPods"),
        ("a key", write(WORKER, "/etc/a.key", KEY), "a private key in /etc/a.key"),
        ("a key in base64", write(WORKER, "/etc/a", encode(KEY)), "a private key in /etc/a"),
        ("a join token", write(WORKER, "/etc/a", "abcdef.0123456789abcdef\n"), "a bootstrap token"),
        ("a cloud secret", write(API, "/etc/a", '{"aadClientSecret": "Zm9v~YmFyYmF6cXV4eA"}'), "or password"),
        ("a token's path", write(API, "/etc/a", "token: /etc/kubernetes/pki/bootstrap-token"), None),
        (
            "broken user data",
            put(ETCD, "userData", encode("#cloud-config\n[")),
            "cannot be judged: found user data that",
        ),
    ],
    "no-unsafe-settings": [
        ("AlwaysAllow", edit(API, "Node,RBAC", "AlwaysAllow"), "authorization by AlwaysAllow"),
        ("AlwaysAllow too", flags(API, "kube-apiserver", "--authorization_mode AlwaysAllow"), "Node,RBAC,AlwaysAllow"),
        ("no mode", edit(API, "--authorization-mode=Node,RBAC", ""), "AlwaysAllow, the default"),
        ("no Node", edit(API, "Node,RBAC", "RBAC"), "authorization by RBAC"),
        ("a webhook too", flags(API, "kube-apiserver", "--authorization-mode=Webhook"), None),
        ("another plugin instead", edit(API, "=NodeRestriction", "=AlwaysPullImages"), "NodeRestriction off"),
        ("another plugin too", flags(API, "kube-apiserver", "--enable-admission-plugins=AlwaysPullImages"), None),
        ("a disabled plugin", flags(API, "kube-apiserver", "--disable-admission-plugins=NodeRestriction"), "ion off"),
        ("no encryption", edit(API, r"--encryption-provider-config=\S+", ""), "no --encryption-provider-config"),
        ("identity first", edit(API, r"providers: \[", "providers: [{identity: {}}, "), "identity as the first"),
        ("only ConfigMaps", write(API, "/run/kilonode/encryption.json", ENCRYPTION), "leaves Secrets as they are"),
        ("static tokens", flags(API, "kube-apiserver", "--token-auth-file=/etc/a"), "--token-auth-file"),
        ("HTTP to etcd", edit(API, "--etcd-servers=https", "--etcd-servers=http"), "plain HTTP to etcd"),
        ("any client", flags(ETCD, "etcd", "--client-cert-auth=false"), "--client-cert-auth off"),
        ("any peer", flags(ETCD, "etcd", "-peer-client-cert-auth=0"), "--peer-client-cert-auth off"),
        ("no fsync", flags(ETCD, "etcd", "--unsafe-no-fsync"), "--unsafe-no-fsync"),
        ("by a variable", write(ETCD, DROP_IN, "[Service]\nEnvironment=ETCD_UNSAFE_NO_FSYNC=1"), "--unsafe-no-fsync"),
        ("fsync", flags(ETCD, "etcd", "--unsafe-no-fsync=false"), None),
        ("a new cluster at each start", flags(ETCD, "etcd", "--force-new-cluster=true"), "--force-new-cluster"),
        ("HTTP for clients", flags(ETCD, "etcd", "--listen-client-urls=http://0.0.0.0:2379"), "HTTP on 0.0.0.0:2379"),
        ("HTTP on loopback", flags(ETCD, "etcd", "--listen-client-http-urls=http://127.0.0.1:2382"), None),
        ("an anonymous kubelet", kubelet(authentication={"anonymous": {"enabled": True}}), "anonymous callers"),
        ("one by a flag", flags(WORKER, "kubelet", "--anonymous-auth false"), "anonymous callers"),
        ("one that allows all", kubelet(authorization={"mode": "AlwaysAllow"}), "authorizes by AlwaysAllow"),
        ("one with no config file", edit(WORKER, r"--config=\S+", "", "kubelet.service"), "anonymous callers"),
        ("a read-only port", kubelet(readOnlyPort=10255), "on port 10255"),
    ],
    "alerts-delivered": [
        ("no receiver", AS_IT_IS, "no receiver"),
        ("a webhook", RECEIVER, None),
        ("a receiver in a Secret", secret_routing, None),
        ("one that no route names", routing(route={"receiver": "null"}, receivers=[TOLD]), "no receiver"),
        ("only a heartbeat", routing(route={"routes": [HEARTBEAT]}, receivers=[TOLD]), "no receiver"),
        ("a Prometheus that tells nobody", together(RECEIVER, alerts("alerting:", "x:", "prometheus.yaml")), "sends"),
        ("the operator's", add("AlertmanagerConfig", spec={"route": {"receiver": "a"}, "receivers": [TOLD]}), None),
    ],
    "alerting-protected": [
        ("open", prometheus(lambda spec: spec["template"]["spec"]["containers"][1].pop("args")), "any pod can silence"),
        ("no hand-over", prometheus(lambda spec: spec["template"]["spec"].pop("initContainers")), "goes with its pod"),
        ("Recreate", prometheus(lambda spec: spec.update(strategy={"type": "Recreate"})), "goes with its pod"),
        ("deletions", container(args=["--config.file=/a", "--web.enable-admin-api"]), "admin-api with no login"),
        ("unchecked rules", data("prometheus", {"rules-0.yaml": "groups: []"}), "that nothing checks"),
    ],
    "backups-recoverable": [
        ("no versions", put("versions", "isVersioningEnabled", False, BLOBS), "overwritten for good"),
        ("a week", put("versions", "deleteRetentionPolicy.days", 7, BLOBS), "blob is kept for 7 days"),
        (
            "containers",
            put("versions", "containerDeleteRetentionPolicy.enabled", False, BLOBS),
            "container is kept for 0",
        ),
        ("Azure's role", put("etcd-main-blob-writer", "roleDefinitionId", CONTRIBUTOR, GRANT), "Blob Data Contributor"),
        ("on the audit log", put("api-server-blob-writer", "roleDefinitionId", CONTRIBUTOR, GRANT), "api-server-blob"),
        ("a wildcard", put("blob-writer", "permissions.0.dataActions", ["*"], ROLE), "the role blob-writer"),
    ],
    "vpn-assigned-only": [
        ("the tenant", gateway("C632b3df-fb67-4d84-bdcf-b95ad541b5c8"), "every account of the tenant"),
        ("the older id", gateway("41b23e61-6c1e-4545-b367-cd054e0ed4b4"), "every account of the tenant"),
        ("an application", gateway("6f1c2a9e-0b7d-4c35-9a41-d2e8b5c7f310"), None),
    ],
    "kubelets-verified": [
        ("not by the servers", edit(API, r"--kubelet-certificate-authority=\S+", ""), "any kubelet's certificate"),
        ("not by metrics-server", insecure_metrics, "--kubelet-insecure-tls"),
    ],
    "node-identity": [
        ("by the token", add("ClusterRoleBinding", **BY_TOKEN), "the join token gets"),
        ("pods", edit(WORKER, r"ip daddr \$metadata reject", ""), "metadata open to pods,"),
        ("the host network", edit(WORKER, r"--match cgroup --path \S+", ""), "pods on the host network"),
        ("another cgroup", kubelet(cgroupRoot="/other"), "cgroupRoot puts pods outside"),
        ("containerd's spec", edit(WORKER, "base_runtime_spec.*", ""), "raw sockets"),
        ("the bake's", bake("CAP_NET_RAW", "CAP_OTHER"), "raw sockets"),
    ],
    "access-withdrawable": [
        ("the admin's", admin_of_the_machines_ca, "from the machines' CA"),
        ("one signer", flags(API, "kube-controller-manager", "--cluster-signing-cert-file=/ca.crt"), "for people too"),
        ("the same file", edit(API, "people-ca.crt", "ca.crt", "controller-manager"), "for people too"),
        ("Azure's SSH key", edit(WORKER, "AuthorizedKeysFile none", ""), "keeps for good"),
    ],
    "kubelet-capacity": [
        ("110 pods", kubelet(maxPods=110), "maxPods: 110 with 7 pod addresses"),
        ("the default", kubelet(maxPods=None), "maxPods: 110 with 7 pod addresses"),
        ("by a flag", flags(WORKER, "kubelet", "--max_pods 11"), "at most 10"),
        ("a range for each node", together(kubelet(maxPods=110), NODE_RANGES), None),
        ("more than that range", together(kubelet(maxPods=300), NODE_RANGES), "300 with 254 pod addresses"),
        ("all memory", kubelet(systemReserved={"memory": "139Gi"}), "140 GiB kept from pods"),
        ("by eviction", kubelet(evictionHard={"memory.available": "100%"}), "141 GiB kept from pods"),
        ("all CPUs", flags(WORKER, "kubelet", "--kube-reserved=cpu=20000m"), "20 vCPUs kept from pods"),
        ("CPUs that it lacks", kubelet(reservedSystemCPUs="0,20-21"), "some of its 20 vCPUs"),
        ("all the disk", kubelet(systemReserved={"ephemeral-storage": "2T"}), "GiB of disk kept from pods"),
        ("half of it all", kubelet(systemReserved={"cpu": 10, "memory": "7e10", "ephemeral-storage": "500Gi"}), None),
    ],
    "worker-upgrades": [
        ("automatic", put(WORKER, "upgradePolicy.mode", "Automatic"), "upgrade mode Automatic"),
        ("rolling", put("gpu-0", "upgradePolicy.mode", "Rolling"), "upgrade mode Rolling"),
        ("of the OS", put(WORKER, "upgradePolicy.automaticOSUpgradePolicy", {"enableAutomaticOSUpgrade": True}), "OS"),
    ],
    "infiniband-unused": [
        ("many placement groups", H100, "in many placement groups"),
        ("one in each zone", together(H100, put("gpu-0", "singlePlacementGroup", True)), "in 3 zones"),
        ("one fabric", together(H100, put("gpu-0", "singlePlacementGroup", True), put("gpu-0", "zones", ["1"])), None),
    ],
    "pod-per-gpu": [("eight GPUs", H100, "7 pod addresses")],
    "vm-size-lifecycle": [
        ("a closed size", AS_IT_IS, "2028-05-01, wanted its successor Standard_E20ds_v5"),
        ("a retired size", put("gpu-0", "sku.name", "Standard_NC24"), "retired on 2023-09-06"),
        ("successors", together(*(put(f"cpu-{n}", "sku.name", "Standard_E20ds_v5") for n in range(3))), None),
    ],
}
_FOUND_AS_IT_IS = ("vm-size-lifecycle", "alerts-delivered")
CASES = [(name, *case) for name, cases in _BY_RULE.items() for case in cases]
CASES += [(name, "the stack as it is", AS_IT_IS, None) for name in _BY_RULE if name not in _FOUND_AS_IT_IS]
MUTATIONS = [case for case in CASES if case[3] and "cannot be judged" not in case[3] and case[2] is not AS_IT_IS]
