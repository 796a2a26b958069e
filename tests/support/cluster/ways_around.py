"""What a member of the team `vision` might put in a pod's spec, and a word of the refusal."""

_IMDS = {"host": "169.254.169.254", "port": 80}


def _container(key="containers", **fields):
    return {key: [{"name": "other", "image": "work", **fields}]}


def _tolerating(**toleration):
    return {"tolerations": [toleration]}


_WITH_A_GPU = _container(resources={"limits": {"nvidia.com/gpu": 1}})
ON_THE_HOST_NETWORK = [
    {"hostNetwork": True},
    _container(ports=[{"containerPort": 80, "hostPort": 10250}]),
    _container(readinessProbe={"httpGet": _IMDS}),
    _container(livenessProbe={"tcpSocket": _IMDS}),
    _container(lifecycle={"preStop": {"httpGet": _IMDS}}),
]
REFUSED = [
    ({"nodeName": "cpu-0-000000"}, "nodeName"),
    (_tolerating(operator="Exists"), "must name its key"),
    (_tolerating(operator="Exists", effect="NoSchedule"), "must name its key"),
    (_tolerating(key="CriticalAddonsOnly", operator="Exists"), "system pool"),
    ({"priorityClassName": "system-node-critical"}, "priority above 0"),
    ({"priorityClassName": "urgent"}, "priority above 0"),
    (_WITH_A_GPU | {"terminationGracePeriodSeconds": 86400}, "must leave within"),
    (_container(securityContext={"privileged": True}), "privileged"),
    (_container("initContainers", securityContext={"privileged": True}), "privileged"),
    ({"hostUsers": False} | _container(securityContext={"procMount": "Unmasked"}), "unmasked"),
    (_container(securityContext={"capabilities": {"add": ["SYS_ADMIN"]}}), "only IPC_LOCK"),
    (_container(securityContext={"capabilities": {"add": ["all"]}}), "only IPC_LOCK"),
    ({"volumes": [{"name": "host", "hostPath": {"path": "/etc/kilonode"}}]}, "hostPath"),
    ({"volumes": [{"name": "far", "nfs": {"server": "192.0.2.9", "path": "/"}}]}, "PersistentVolumeClaim"),
    ({"hostPID": True}, "hostPID"),
    ({"hostIPC": True}, "hostIPC"),
    *((spec, "exempt the namespace") for spec in ON_THE_HOST_NETWORK),
]
ALLOWED = [
    {},
    _WITH_A_GPU | {"terminationGracePeriodSeconds": 120},
    {"terminationGracePeriodSeconds": 3600},
    _tolerating(key="kilonode/team", value="vision"),
    _tolerating(key="nvidia.com/gpu", operator="Exists"),
    _container(securityContext={"capabilities": {"add": ["IPC_LOCK", "SYS_PTRACE"]}, "privileged": False}),
    _container(ports=[{"containerPort": 22}], readinessProbe={"tcpSocket": {"port": 22}}),
    {"volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "code", "configMap": {"name": "code"}}]},
]
