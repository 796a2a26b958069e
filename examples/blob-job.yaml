# Reads a dataset from blob storage and writes a checkpoint there, with no key. docs/researchers/data.md has the steps.
apiVersion: v1
kind: ServiceAccount
metadata: {name: trainer}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: blobs}
data:
  train.py: |
    import hashlib
    import os
    from pathlib import Path

    from azure.identity import WorkloadIdentityCredential
    from azure.storage.blob import ContainerClient

    store = ContainerClient.from_container_url(os.environ["CONTAINER_URL"], WorkloadIdentityCredential())
    model = hashlib.sha256()
    for number, blob in enumerate(store.list_blobs(name_starts_with="dataset/")):
        with Path(f"shard-{number}").open("w+b") as shard:
            store.download_blob(blob.name, max_concurrency=8).readinto(shard)
            shard.seek(0)
            # In place of training.
            model.update(hashlib.file_digest(shard, "sha256").digest())
    store.upload_blob("checkpoints/last", model.hexdigest(), overwrite=True)
    print("wrote checkpoints/last")
---
apiVersion: batch/v1
kind: Job
metadata: {name: blobs}
spec:
  template:
    spec:
      serviceAccountName: trainer
      automountServiceAccountToken: false
      restartPolicy: Never
      tolerations: [{key: kubernetes.azure.com/scalesetpriority, operator: Exists}]
      containers:
        - name: train
          image: python:3.13-slim
          workingDir: /scratch
          command: [sh, -ec, pip install --quiet azure-identity azure-storage-blob; python /code/train.py]
          env:
            # These three are yours.
            - {name: CONTAINER_URL, value: "https://ACCOUNT.blob.core.windows.net/CONTAINER"}
            - {name: AZURE_TENANT_ID, value: TENANT}
            - {name: AZURE_CLIENT_ID, value: CLIENT}
            - {name: AZURE_FEDERATED_TOKEN_FILE, value: /var/run/secrets/azure/token}
          resources:
            requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 100Gi}
          volumeMounts:
            - {name: code, mountPath: /code}
            - {name: scratch, mountPath: /scratch}
            - {name: identity, mountPath: /var/run/secrets/azure, readOnly: true}
      volumes:
        - {name: code, configMap: {name: blobs}}
        # On the node's local disks.
        - {name: scratch, emptyDir: {}}
        - name: identity
          projected:
            sources: [{serviceAccountToken: {path: token, audience: "api://AzureADTokenExchange"}}]
