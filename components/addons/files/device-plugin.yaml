# Tells the kubelet of its GPUs. The node's default runtime, nvidia, gives it the driver.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: $name, namespace: node-agents}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 5%}}
  selector: {matchLabels: {app.kubernetes.io/name: $name}}
  template:
    metadata: {labels: {app.kubernetes.io/name: $name}}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      automountServiceAccountToken: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: $gpu_label, operator: Exists}, $nodes]
      containers:
        - name: device-plugin
          image: nvcr.io/nvidia/k8s-device-plugin:v0.20.0
          env:
            # Without this, systemd's cgroup driver takes a running job's GPUs away at the next daemon-reload.
            - {name: PASS_DEVICE_SPECS, value: "true"}
            # After any other Xid the plugin withdraws the GPU for good, and repair restarts the node.
            - {name: DP_DISABLE_HEALTHCHECKS, value: $xids}
            - {name: DEVICE_LIST_STRATEGY, value: $strategy}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          # The plugin must see every device file to pass them on.
          securityContext: {privileged: true}
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
