# Kubernetes gives its own controllers these levels. Ours would queue with people, and lose their leases in an overload.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: kilonode-leader-election}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 110
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: $controllers
      resourceRules:
        - {verbs: [get, create, update], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: [kube-system]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: kilonode-controllers}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 810
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: $controllers
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
