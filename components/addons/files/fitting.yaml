# Kueue compares only sums. It would admit a pod of 8 GPUs to nodes that have one each, and a pod with none to an H100.
# So this tells it, in the Workload that it makes of each job, which flavors can run each set of pods. Kueue reads both
# fields only to choose a flavor, and copies neither to the job.
apiVersion: $api
kind: MutatingAdmissionPolicy
metadata: {name: kilonode-fitting}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: kilonode/team, operator: Exists}]
    resourceRules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], operations: [CREATE, UPDATE], resources: [workloads]}
  matchConditions:
    - {name: of-our-queue, expression: "object.spec.?queueName.orValue('') == 'default'"}
    - {name: has-new-pods, expression: "oldObject == null || object.spec.podSets != oldObject.spec.podSets"}
  variables:
    # By pool: what one node offers, and its labels. Then the keys of all labels, and the pool of each scale set.
    - {name: sizes, expression: $sizes}
    - {name: labels, expression: $labels}
    - {name: keys, expression: $keys}
    - {name: sets, expression: $sets}
    # Each of the rest has an item for each set of pods.
    - {name: specs, expression: "dyn(object.spec.podSets.map(each, each.template.spec))"}
    - name: gpus
      expression: >-
        variables.specs.map(spec, (spec.containers + spec.?initContainers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, amount,
        name.startsWith('nvidia.com/') && string(amount) != '0')))
    - name: pools
      expression: >-
        variables.specs.transformList(i, spec, variables.sizes.filter(pool,
        (variables.gpus[i] == (variables.sizes[pool]['nvidia.com/gpu'] > 0.0)
        || !variables.gpus[i] && spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') == 'nvidia.com/gpu'))
        && variables.sizes[pool].all(name, spec.containers.map(c, quantity(string(
        c.?resources.?requests[?name].orValue(c.?resources.?limits[?name].orValue('0')))).asApproximateFloat()).sum()
        <= variables.sizes[pool][name])))
    # Its node selector and its required affinity, as lists of expressions. A node must meet all of one list.
    - name: terms
      expression: >-
        variables.specs.map(spec,
        spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([{}])
        .map(term, dyn(term.?matchExpressions.orValue([]) + term.?matchFields.orValue([])
        + spec.?nodeSelector.orValue({}).transformList(key, value,
        {'key': dyn(key), 'operator': dyn('In'), 'values': dyn([value])}))))
    # A label that no pool declares may be on any node. A node's name starts with that of its scale set.
    - name: fitting
      expression: >-
        variables.terms.transformList(i, terms, variables.sets.filter(set, variables.sets[set] in variables.pools[i]
        && terms.exists(term, term.all(e,
        e.key in ['kubernetes.io/hostname', 'metadata.name']
        ? e.operator != 'In' || e.values.exists(name, name.startsWith(set + '-'))
        : !(e.key in variables.keys) || e.operator in ['Gt', 'Lt']
        || (e.operator in ['In', 'Exists']) == (e.key == 'kilonode/fabric'
        ? variables.sizes[variables.sets[set]]['rdma/ib'] > 0.0 && (!e.operator.endsWith('In') || set in e.values)
        : e.key in variables.labels[variables.sets[set]]
        && (!e.operator.endsWith('In') || variables.labels[variables.sets[set]][e.key] in e.values))))))
    # Kueue would give each set of GPU pods a fabric of its own. They stay apart only if they can share none.
    - name: together
      expression: >-
        variables.gpus.filter(asks, asks).size() > 1 && variables.sets.exists(set,
        variables.fitting.all(i, sets, !variables.gpus[i] || set in sets))
  mutations:
    # A flavor ignores a key that it lacks, and a list of values may not be empty.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.fitting.transformList(i, sets, JSONPatch{
          op: 'add', path: '/spec/podSets/' + string(i) + '/template/spec/affinity',
          value: {'nodeAffinity': {'requiredDuringSchedulingIgnoredDuringExecution': {'nodeSelectorTerms': [
          {'matchExpressions': [
          {'key': dyn('kilonode/pool'), 'operator': dyn('In'),
          'values': dyn(variables.pools[i].filter(pool, sets.exists(set, variables.sets[set] == pool)) + ['0'])},
          {'key': dyn('kilonode/fabric'), 'operator': dyn('In'), 'values': dyn(sets + ['0'])}]}]}}}})
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.gpus.transformList(i, asks, asks && variables.together, JSONPatch{
          op: 'add', path: '/spec/podSets/' + string(i) + '/topologyRequest', value: {'podSetGroupName': 'gpus'}})
---
apiVersion: $api
kind: MutatingAdmissionPolicyBinding
metadata: {name: kilonode-fitting}
spec: {policyName: kilonode-fitting}
