apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
leaderElection: {leaderElect: true}
clientConnection: {qps: 300, burst: 600}
controller:
  groupKindConcurrency:
    Job.batch: 10
    JobSet.jobset.x-k8s.io: 5
    Pod: 10
    Workload.kueue.x-k8s.io: 10
# Its webhooks fail closed. They cover only the teams, so that its outage keeps no add-on from a new node.
managedJobsNamespaceSelector:
  matchExpressions: [{key: $team_label, operator: Exists}]
# A new job gets its namespace's default queue. This would also suspend each job that ran before Kueue came.
manageJobsWithoutQueueName: false
# Any other pod is admitted by itself. Kueue would restart a Deployment or a StatefulSet in order to take it over.
integrations:
  frameworks:
    - batch/job
    - jobset.x-k8s.io/jobset
    - pod
    - kubeflow.org/jaxjob
    - kubeflow.org/mpijob
    - kubeflow.org/pytorchjob
    - kubeflow.org/tfjob
    - trainer.kubeflow.org/trainjob
    - ray.io/raycluster
    - ray.io/rayjob
resources: {excludeResourcePrefixes: $uncounted}
objectRetentionPolicies:
  workloads: {afterFinished: 1h}
featureGates:
  MultiKueue: false
  LocalQueueMetrics: false
  # It counts only running nodes, and so would start no fabric from zero.
  TopologyAwareScheduling: false
  # It does not start while any of these is on without that.
  TASFailedNodeReplacement: false
  TASFailedNodeReplacementFailFast: false
  TASProfileMixed: false
  TASReplaceNodeDueToNotReadyOverFixedTime: false
  TASReplaceNodeOnNodeTaints: false
  TASReplaceNodeOnPodTermination: false
