# What a team's pods may not do. Pod Security's `baseline` would not serve: it refuses IPC_LOCK, which RDMA needs, and
# cannot allow the host network alone. An update is judged only by what it adds, so that an older pod can still end.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kilonode-teams}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      # A job is refused whole. It would otherwise hold its place in the queue, with no pod.
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs, cronjobs]}
      - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [jobsets]}
  variables:
    - {name: old, expression: "request.operation != 'CREATE'"}
    - name: specs
      expression: >-
        variables.old ? dyn([])
        : request.kind.kind == 'Pod' ? dyn([object.spec])
        : request.kind.kind == 'Job' ? dyn([dyn(object).spec.template.spec])
        : request.kind.kind == 'CronJob' ? dyn([dyn(object).spec.jobTemplate.spec.template.spec])
        : dyn(dyn(object).spec.?replicatedJobs.orValue([]).map(job, job.template.spec.template.spec))
    # Each of these two is a list of lists.
    - name: tolerations
      expression: >-
        variables.old
        ? dyn([dyn(object).spec.?tolerations.orValue([]).filter(t, !(t in dyn(oldObject).spec.?tolerations.orValue([])))])
        : dyn(variables.specs.map(spec, spec.?tolerations.orValue([])))
    - name: containers
      expression: >-
        variables.old
        ? dyn([dyn(object).spec.?ephemeralContainers.orValue([]).filter(c,
        !dyn(oldObject).spec.?ephemeralContainers.orValue([]).exists(o, o.name == c.name))])
        : dyn(variables.specs.map(spec, spec.containers + spec.?initContainers.orValue([])))
    - name: exempt
      expression: "namespaceObject.metadata.?labels[?'kilonode/host-network'].orValue('') == 'allowed'"
  validations:
    - expression: variables.specs.all(spec, spec.?nodeName.orValue('') == '')
      message: nodeName would bypass the scheduler; use a nodeSelector on kubernetes.io/hostname
      reason: Forbidden
    - expression: variables.tolerations.all(some, some.all(t, !(t.?key.orValue('') in ['', 'CriticalAddonsOnly'])))
      message: a toleration must name its key, and the system pool's is for the add-ons
      reason: Forbidden
    - expression: >-
        variables.specs.all(spec,
        spec.?priority.orValue(0) <= 0 && !spec.?priorityClassName.orValue('').startsWith('system-'))
      message: a priority above 0 would preempt other teams' jobs
      reason: Forbidden
    # Any job may come to be a borrower, and a pod that is ending uses none of its team's share.
    - expression: >-
        variables.specs.all(spec, spec.?terminationGracePeriodSeconds.orValue(0) <= 120 || spec.containers.all(c,
        c.?resources.?limits.orValue({}).all(name, amount, !name.startsWith('nvidia.com/') || string(amount) == '0')))
      message: a pod with GPUs must leave within a terminationGracePeriodSeconds of 120
      reason: Forbidden
    - expression: >-
        variables.containers.all(some, some.all(c, !c.?securityContext.?privileged.orValue(false)
        && c.?securityContext.?procMount.orValue('Default') == 'Default'))
      message: a privileged container, or one with an unmasked /proc, controls its node
      reason: Forbidden
    # Without hostPID, SYS_PTRACE reaches only the pod's own processes.
    - expression: >-
        variables.containers.all(some, some.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(added,
        added in ['IPC_LOCK', 'SYS_PTRACE', 'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD',
        'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'])))
      message: beyond the capabilities of Pod Security's baseline, a container may add only IPC_LOCK and SYS_PTRACE
      reason: Forbidden
    - expression: variables.specs.all(spec, spec.?volumes.orValue([]).all(v, !has(v.hostPath)))
      message: a hostPath reaches the node's credentials; use an emptyDir for scratch space
      reason: Forbidden
    # The kubelet runs the programs of the other kinds on the host, as root. A JobSet's volume may have only a name.
    - expression: >-
        variables.specs.all(spec, spec.?volumes.orValue([]).all(v, has(v.hostPath) || has(v.emptyDir)
        || has(v.configMap) || has(v.secret) || has(v.projected) || has(v.downwardAPI) || has(v.persistentVolumeClaim)
        || has(v.ephemeral) || has(v.csi) || has(v.image) || size(v) == 1))
      message: a volume that the node mounts from elsewhere needs a PersistentVolumeClaim
      reason: Forbidden
    - expression: variables.specs.all(spec, !spec.?hostPID.orValue(false) && !spec.?hostIPC.orValue(false))
      message: hostPID and hostIPC reach other teams' processes
      reason: Forbidden
    - expression: >-
        variables.old || variables.exempt || variables.specs.all(spec, !spec.?hostNetwork.orValue(false))
        && variables.containers.all(some, some.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0)
        && [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(h,
        h.?httpGet.?host.orValue('') == '' && h.?tcpSocket.?host.orValue('') == '')))
      message: >-
        hostNetwork, a hostPort or a probe's host shares the node's ports with every other pod there;
        an admin can exempt the namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kilonode-teams}
spec:
  policyName: kilonode-teams
  validationActions: [Deny]
  # By a label and not by names, so that a namespace whose team is removed stays bound until it is gone.
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: kilonode/team, operator: Exists}]
---
# The same for requests that make no pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kilonode-teams-requests}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction, serviceaccounts/token]}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  variables:
    # An eviction does not show its pod. A deletion that names no grace period is shown with the pod's own.
    - name: grace
      expression: >-
        request.operation != 'DELETE' ? dyn(object).?deleteOptions.?gracePeriodSeconds.orValue(0)
        : dyn(request).options.?gracePeriodSeconds.orValue(0)
    - name: longest
      expression: >-
        request.operation != 'DELETE' ? 120 : [120, int(dyn(oldObject).spec.terminationGracePeriodSeconds)].max()
  validations:
    # Preemption does not shorten a deletion that has begun.
    - expression: variables.grace <= variables.longest || authorizer.group('').resource('nodes').check('patch').allowed()
      message: an eviction or a deletion may have a grace period of 120 seconds
      reason: Forbidden
    - expression: >-
        request.operation == 'DELETE' || dyn(object).?spec.?externalIPs.orValue([]).all(address,
        oldObject != null && address in dyn(oldObject).spec.?externalIPs.orValue([]))
      message: externalIPs would take every node's traffic to those addresses
      reason: Forbidden
    # Entra ID checks only the signature, so a member who leaves would keep the team's storage until the token ends.
    - expression: >-
        request.operation == 'DELETE' || !('api://AzureADTokenExchange' in dyn(object).?spec.?audiences.orValue([]))
        || dyn(object).spec.?expirationSeconds.orValue(0) <= 86400
      message: a token for Entra ID may last a day, since nothing can withdraw it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kilonode-teams-requests}
spec:
  policyName: kilonode-teams-requests
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: kilonode/team, operator: Exists}]
