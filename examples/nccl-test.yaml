# An all-reduce over InfiniBand on two nodes of 8 GPUs. docs/operators/pools.md has the steps, and the bandwidth to expect.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: nccl}
spec: {minMember: 2}
---
apiVersion: v1
kind: Service
metadata: {name: nccl}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: nccl}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nccl}
data:
  all_reduce.py: |
    import os
    import time

    import torch
    import torch.distributed as dist

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    ranks, data = dist.get_world_size(), torch.zeros(2**31, device="cuda")  # 8 GiB


    def seconds(rounds):
        began = time.perf_counter()
        for _ in range(rounds):
            dist.all_reduce(data)
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / rounds


    seconds(5)
    bus = data.nbytes / seconds(20) * 2 * (ranks - 1) / ranks
    if dist.get_rank() == 0:
        print(f"bus bandwidth: {bus / 1e9:.0f} GB/s")
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata: {name: nccl}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels:
        app: nccl
        scheduling.x-k8s.io/pod-group: nccl
    spec:
      subdomain: nccl
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector: {kilonode/fabric: h100-0}
      containers:
        - name: rank
          # Any image with PyTorch and libibverbs.
          image: nvcr.io/nvidia/pytorch:25.06-py3
          command: [torchrun, --nnodes=2, --nproc-per-node=8, --master-addr=nccl-0.nccl, --node-rank=$(RANK)]
          args: [/test/all_reduce.py]
          env:
            - name: RANK
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-completion-index']"}}
            # Fail, and do not fall back to Ethernet.
            - {name: NCCL_NET, value: IB}
            - {name: NCCL_DEBUG, value: INFO}
          resources:
            limits: {nvidia.com/gpu: 8, rdma/ib: 1}
          volumeMounts:
            - {name: test, mountPath: /test}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: test, configMap: {name: nccl}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
