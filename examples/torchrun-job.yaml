# PyTorch on 4 nodes of 8 GPUs, in a team's namespace. It writes checkpoints to the claim `home`, and resumes from them
# after a failure or a preemption. docs/researchers/jobs.md has the steps.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: torch}
spec: {minMember: 4}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: torch}
data:
  # When a node fails, the other ranks crash too, and their exit codes look like a bug's. So what tells the two apart is
  # whether the run got any further: 75 says that it wrote a checkpoint.
  launch.sh: |
    newest() { readlink "$CHECKPOINTS/latest"; }
    before=$(newest)
    trap 'kill $!; wait' TERM
    torchrun --nnodes="$NODES" --nproc-per-node=auto --node-rank="$JOB_COMPLETION_INDEX" --master-addr="$MASTER" "$@" &
    wait $! && exit 0
    [ "$(newest)" = "$before" ] && exit 1
    exit 75
  train.py: |
    import os
    import time
    from datetime import timedelta
    from pathlib import Path

    import torch
    import torch.distributed as dist

    STEPS, EVERY = int(os.environ["STEPS"]), 50
    folder = Path(os.environ["CHECKPOINTS"])
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # A dead machine sends no error, so the others learn of it by this timeout. Allow for your slowest checkpoint.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(seconds=120))

    model = torch.nn.Linear(64, 1).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    # One rank chooses the checkpoint, since NFS may show each node another for up to a minute.
    chosen = [os.readlink(folder / "latest") if dist.get_rank() == 0 and (folder / "latest").exists() else None]
    dist.broadcast_object_list(chosen)
    done = 0
    if chosen[0]:
        saved = torch.load(folder / chosen[0], map_location=device)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    print(f"rank {dist.get_rank()} starts after step {done}", flush=True)


    def save(step):
        """The link moves only once the file is whole, so a crash leaves the checkpoint before it."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"{step}.pt").open("wb") as file:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, file)
            file.flush()
            os.fsync(file.fileno())
        (folder / "next").unlink(missing_ok=True)
        (folder / "next").symlink_to(f"{step}.pt")
        (folder / "next").replace(folder / "latest")
        (folder / f"{step - 2 * EVERY}.pt").unlink(missing_ok=True)


    for step in range(done + 1, STEPS + 1):
        # In place of your data and your model's work.
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
        batch = torch.randn(32, 64, device=device)
        time.sleep(0.1)
        loss = torch.nn.functional.mse_loss(parallel(batch), batch.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and (step % EVERY == 0 or step == STEPS):
            save(step)
            print(f"saved step {step}, with a loss of {loss.item():.6f}", flush=True)
    dist.destroy_process_group()
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: torch}
spec:
  # Any failure restarts every rank. One that the Job's podFailurePolicy names is not counted.
  failurePolicy:
    maxRestarts: 3
    rules:
      - {name: hardware, action: RestartJobSetAndIgnoreMaxRestarts, onJobFailureReasons: [PodFailurePolicy]}
  replicatedJobs:
    - name: ranks
      template:
        spec:
          completionMode: Indexed
          completions: 4
          parallelism: 4
          backoffLimit: 0
          podFailurePolicy:
            rules:
              - {action: FailJob, onPodConditions: [{type: DisruptionTarget}]}
              - {action: FailJob, onExitCodes: {operator: In, values: [75]}}
          template:
            metadata:
              labels: {scheduling.x-k8s.io/pod-group: torch}
            spec:
              restartPolicy: Never
              automountServiceAccountToken: false
              # A rank that hangs in a collective ignores SIGTERM, and the restart waits for it.
              terminationGracePeriodSeconds: 10
              containers:
                - name: rank
                  # Any image with PyTorch and libibverbs.
                  image: nvcr.io/nvidia/pytorch:25.06-py3
                  command: [sh, /code/launch.sh, /code/train.py]
                  env:
                    - {name: NODES, value: "4"}
                    - {name: STEPS, value: "1200"}
                    - {name: MASTER, value: torch-ranks-0-0.torch}
                    - {name: TEAM, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                    - {name: CHECKPOINTS, value: /mnt/home/$(TEAM)/torch}
                  resources:
                    limits: {nvidia.com/gpu: 8, rdma/ib: 1}
                  volumeMounts:
                    - {name: code, mountPath: /code}
                    - {name: home, mountPath: /mnt/home}
                    - {name: shared-memory, mountPath: /dev/shm}
              volumes:
                - {name: code, configMap: {name: torch}}
                - {name: home, persistentVolumeClaim: {claimName: home}}
                - {name: shared-memory, emptyDir: {medium: Memory}}
