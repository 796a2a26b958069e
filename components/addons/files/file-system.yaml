# The kubelet mounts it by itself, so no driver runs on the nodes. NFS ignores the sizes.
apiVersion: v1
kind: PersistentVolume
metadata: {name: $volume, labels: $labels}
spec:
  nfs: $nfs
  mountOptions: $options
  accessModes: [$mode]
  capacity: {storage: 1Pi}
  storageClassName: ""
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: $team, name: $name}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: $name, namespace: $team, labels: $labels}
spec:
  volumeName: $volume
  accessModes: [$mode]
  resources: {requests: {storage: 1Pi}}
  storageClassName: ""
