# Each line is a series for every GPU of the cluster.
apiVersion: v1
kind: ConfigMap
metadata: {name: dcgm-exporter, namespace: node-agents}
data:
  counters.csv: |
    DCGM_FI_DEV_GPU_UTIL, gauge, Percent of the time in which a kernel ran.
    DCGM_FI_DEV_FB_USED, gauge, MiB of memory in use.
    DCGM_FI_DEV_POWER_USAGE, gauge, Watts.
    DCGM_FI_DEV_GPU_TEMP, gauge, Degrees Celsius.
    DCGM_FI_DEV_POWER_VIOLATION, counter, Nanoseconds for which the power limit slowed it.
    DCGM_FI_DEV_THERMAL_VIOLATION, counter, Nanoseconds for which heat slowed it.
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: dcgm-exporter, namespace: node-agents}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 5%}}
  selector: {matchLabels: {app.kubernetes.io/name: dcgm-exporter}}
  template:
    metadata: {labels: {app.kubernetes.io/name: dcgm-exporter}}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      # With a token it would watch pods from every node. The kubelet's socket tells it whose each GPU is.
      automountServiceAccountToken: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # A node with no revision has no pod slot for it, and it would preempt a job there.
            nodeSelectorTerms:
              - matchExpressions: [{key: $gpu_label, operator: Exists}, {key: $revision_label, operator: Exists}]
      containers:
        - name: exporter
          image: nvcr.io/nvidia/k8s/dcgm-exporter:4.5.3-4.8.2-distroless
          args: [--collectors=/etc/counters/counters.csv, --kubernetes]
          ports:
            - {name: metrics, containerPort: 9400}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 1Gi}
          # Only a privileged container gets the GPUs that it has not been allocated.
          securityContext: {privileged: true}
          volumeMounts:
            - {name: counters, mountPath: /etc/counters, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        - {name: counters, configMap: {name: dcgm-exporter}}
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}}
