"""The rules' table of Kubernetes' own roles, against those that a real API server creates."""

from kilonode.policies.workloads.readers.rbac import BUILT_IN

READS = {"get", "list", "watch"}
RBAC = "/apis/rbac.authorization.k8s.io/v1"


def reads(rules):
    return {
        (verb, resource)
        for rule in rules
        for verb in (READS if "*" in rule["verbs"] else READS & set(rule["verbs"]))
        for resource in rule.get("resources", [])
    }


def real_roles(api_server):
    roles = [
        role for path in ("clusterroles", "roles") for role in api_server.call("GET", f"{RBAC}/{path}").json["items"]
    ]

    def rules(role):
        """No controller runs here to aggregate them."""
        yield from role.get("rules") or []
        for selector in role.get("aggregationRule", {}).get("clusterRoleSelectors", []):
            for other in roles:
                if selector["matchLabels"].items() <= other["metadata"].get("labels", {}).items():
                    yield from rules(other)

    return {role["metadata"]["name"]: reads(rules(role)) for role in roles}


def test_the_table_claims_no_right_that_a_role_lacks_and_misses_no_verb(api_server):
    real = real_roles(api_server)
    wrong = {}
    for name, rules in BUILT_IN.items():
        ours, theirs = reads(rules), real[name]
        if not ours <= theirs or {verb for verb, _ in ours} != {verb for verb, _ in theirs}:
            wrong[name] = {"invented": ours - theirs, "real": sorted(theirs)}
    assert not wrong, str(wrong)


def test_the_table_has_every_role_but_those_of_single_controllers(api_server):
    private = ("system:controller:", "system::leader-locking-")
    assert {name for name in real_roles(api_server) if not name.startswith(private)} == set(BUILT_IN)
