apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: $team}
spec:
  cohortName: $cohort
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $team}}
  # A job that cannot start holds up none behind it.
  queueingStrategy: BestEffortFIFO
  # By default a job would borrow where it first finds room, and leave its own share to a borrower.
  flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor, preference: PreemptionOverBorrowing}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups: $groups
---
# Kueue gives the queue of this name to each job that names none.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: default, namespace: $team}
spec: {clusterQueue: $team}
