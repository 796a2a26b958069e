apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kilonode:repair"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [kueue.x-k8s.io], resources: [cohorts], verbs: [get]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [patch]}
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kubelet-serving, kubernetes.io/kube-apiserver-client-kubelet]
    verbs: [approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kilonode:repair"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kilonode:repair"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kilonode-repair}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "kilonode:repair", namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kilonode-repair], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kilonode-repair], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kilonode:repair", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kilonode:repair"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kilonode-repair}
