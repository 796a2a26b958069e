# Kueue counts a pod once, with the job that owns it. These are the edits that would leave one running uncounted.
# They are refused to members, and not to a controller or an admin, who has the same rights in every namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kilonode-shares}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}
      - apiGroups: [apps, batch, jobset.x-k8s.io, kubeflow.org, trainer.kubeflow.org, ray.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*"]
  matchConditions:
    - name: by-a-member
      expression: >-
        !['patch', 'delete'].exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource).check(verb).allowed())
  variables:
    - {name: pod, expression: "request.kind.kind == 'Pod'"}
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    # Of the new object and of the old one: the controller through which Kueue looks for its job.
    - name: owners
      expression: >-
        [variables.new, variables.old].map(each, each == null ? dyn([]) : dyn(each.metadata.?ownerReferences.orValue([])
        .filter(owner, owner.?controller.orValue(false) && owner.kind != 'CronJob'
        && owner.kind.matches('(Job|Set|^Pod|^Deployment|^RayCluster)$'))))
    - name: gated
      expression: >-
        [variables.new, variables.old].map(each, each != null
        && each.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue.x-k8s.io/admission'))
    - name: gpus
      expression: >-
        variables.new.spec.containers.exists(c, c.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/')))
        || variables.new.spec.?initContainers.orValue([]).exists(c,
        c.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/')))
    - {name: queued, expression: "variables.old.metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()"}
  validations:
    - expression: >-
        request.operation != 'CREATE' || size(variables.owners[0]) == 0
        || variables.pod && (variables.gated[0] || !variables.gpus)
      message: an object with this owner would run outside the team's share; leave out its ownerReferences
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || variables.owners[0] == variables.owners[1]
        && (variables.pod || size(variables.owners[1]) == 0 || variables.new.spec == variables.old.spec)
      message: its owner has its place in the team's share, so change or delete the owner
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || !variables.pod || (variables.gated[0] || !variables.gated[1])
        && (!variables.gpus || variables.old.metadata.?labels.orValue({}).all(key, value,
        variables.new.metadata.?labels[?key] == optional.of(value)))
      message: a pod keeps Kueue's scheduling gate, and one with GPUs keeps the labels by which it is counted
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || !variables.queued
        || !variables.old.spec.?suspend.or(variables.old.spec.?runPolicy.?suspend).orValue(false)
        || variables.new.spec.?suspend.or(variables.new.spec.?runPolicy.?suspend).orValue(false)
      message: Kueue resumes a job when its turn comes
      reason: Forbidden
    # Unless it is told otherwise, the API leaves the pods of a deleted Job running.
    - expression: >-
        request.operation != 'DELETE' || !variables.queued && size(variables.owners[1]) == 0
        || variables.old.?status.?conditions.orValue([]).exists(c, c.type in ['Complete', 'Failed'] && c.status == 'True')
        || dyn(request).options.?propagationPolicy.orValue(request.kind.kind == 'Job'
        || dyn(request).options.?orphanDependents.orValue(false)
        || 'orphan' in variables.old.metadata.?finalizers.orValue([]) ? 'Orphan' : '') != 'Orphan'
      message: its pods would run on outside the team's share; delete it with the propagationPolicy Background
      reason: Forbidden
    # Its volume would not bind to another claim.
    - expression: request.operation != 'DELETE' || !variables.old.metadata.?labels[?'kilonode/file-system'].hasValue()
      message: this claim comes from the stack's fileSystems
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kilonode-shares}
spec:
  policyName: kilonode-shares
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: kilonode/team, operator: Exists}]
