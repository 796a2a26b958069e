apiVersion: v1
kind: Namespace
metadata: {name: jobset-system}
---
apiVersion: helm.sh/v3
kind: Release
metadata: {name: jobset, namespace: jobset-system}
spec:
  chart: oci://registry.k8s.io/jobset/charts/jobset
  version: $version
  timeout: 1200
  values:
    image: {repository: registry.k8s.io/jobset/jobset, tag: $tag, pullPolicy: IfNotPresent}
    controller:
      replicas: $replicas
      resources: $size
      nodeSelector: $system_pool
      tolerations: $system_taints
      hostNetwork: $host_network
      # The scheduler packs, and would put both replicas on one node.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: {app.kubernetes.io/name: jobset}}
