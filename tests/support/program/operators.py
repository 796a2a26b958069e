"""Manifests of the shape that operators publish."""


def body(api_version, kind, path, annotations=None, **fields):
    namespace, _, name = path.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    metadata |= {"annotations": annotations} if annotations else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def workload(kind, path, annotations=None, **pod):
    labels, pod = {"app": path.rpartition("/")[2]}, {"containers": [{"name": "a", "image": "a.invalid/a:1"}]} | pod
    if kind == "Job":
        return body("batch/v1", kind, path, annotations, spec={"template": {"spec": pod | {"restartPolicy": "Never"}}})
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return body("apps/v1", kind, path, annotations, spec=spec)


def definition(group, kind, scope):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
    name = f"{kind.lower()}s.{group}"
    return body("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec | {"versions": [version]})


def rights(namespace, account):
    return body(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        f"{namespace}/{account}",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    )


def webhook(name, groups, port=443, policy="Fail", annotations=None, **pod):
    """A namespace, a server, its Service, and a configuration that has no CA yet."""
    rule = {"apiGroups": groups, "apiVersions": ["*"], "operations": ["CREATE", "DELETE"], "resources": ["*"]}
    hook = {"name": f"{name}.hooks.invalid", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule]}
    hook |= {"failurePolicy": policy, "clientConfig": {"service": {"namespace": name, "name": "hook", "port": port}}}
    return [
        body("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, webhooks=[hook]),
        workload("Deployment", f"{name}/{name}", annotations, **pod),
        body("v1", "Service", f"{name}/hook", spec={"selector": {"app": name}, "ports": [{"port": port}]}),
        body("v1", "Namespace", name),
    ]
