# What all teams share.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kilonode:gangs"
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups, workloads]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # To see where a job stands. Whoever could write these could leave the queue.
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: [get, list, watch]}
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [localqueues/pendingworkloads], verbs: [get]}
---
# To see where there is room.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kilonode:members"}
rules:
  - {apiGroups: ["", metrics.k8s.io], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, cohorts, resourceflavors], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kilonode:members"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kilonode:members"}
subjects: $groups
