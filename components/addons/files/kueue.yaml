apiVersion: v1
kind: Namespace
metadata: {name: kueue-system}
---
apiVersion: helm.sh/v3
kind: Release
metadata: {name: kueue, namespace: kueue-system}
spec:
  chart: oci://registry.k8s.io/kueue/charts/kueue
  version: $version
  timeout: 1200
  values:
    managerConfig: {controllerManagerConfigYaml: $config}
    controllerManager:
      replicas: $replicas
      nodeSelector: $system_pool
      tolerations: $system_taints
      # The scheduler packs, and would put both replicas on one node.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: kueue}}
      # Thousands of jobs at once keep it too busy to answer within the default second.
      livenessProbe: {timeoutSeconds: 10}
      readinessProbe: {timeoutSeconds: 10}
      manager:
        image: {repository: registry.k8s.io/kueue/kueue, tag: $tag, pullPolicy: IfNotPresent}
        priorityClassName: system-cluster-critical
        resources: $size
        # The default logs each event of every job.
        logLevel: info
---
# The chart has no value for this.
apiVersion: apps/v1
kind: DeploymentPatch
metadata: {name: kueue-controller-manager, namespace: kueue-system}
spec:
  template:
    spec: {hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet}
