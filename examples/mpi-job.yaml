# Four GPU pods that start together, and an mpirun from the first of them over SSH. docs/researchers/jobs.md has the steps.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train}
spec: {minMember: 4}
---
# Gives each pod a name, as in train-1.train. It is headless, so no node's kube-proxy hears of it.
apiVersion: v1
kind: Service
metadata: {name: train}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: train}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # MPI cannot go on without a rank, and the other pods only serve SSH: the first pod's end is the job's.
  backoffLimit: 0
  successPolicy:
    rules: [{succeededIndexes: "0"}]
  template:
    metadata:
      labels:
        app: train
        scheduling.x-k8s.io/pod-group: train
    spec:
      subdomain: train
      restartPolicy: Never
      automountServiceAccountToken: false
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: rank
          # Yours, with Open MPI, OpenSSH's client and server, and your program.
          image: registry.example.com/train:1
          command: [bash, -euc]
          args:
            - |
              install -D -m 600 /keys/key /root/.ssh/id
              install -m 600 /keys/key.pub /root/.ssh/authorized_keys
              printf 'IdentityFile /root/.ssh/id\nUserKnownHostsFile /root/.ssh/hosts\nPort 2222\n' >/root/.ssh/config
              # The job's one key is each pod's host key too.
              { printf '* '; cat /keys/key.pub; } >/root/.ssh/hosts
              mkdir -p /run/sshd
              sshd=(/usr/sbin/sshd -p 2222 -h /root/.ssh/id -o PasswordAuthentication=no)
              [[ $JOB_COMPLETION_INDEX == 0 ]] || exec "${sshd[@]}" -D -e
              "${sshd[@]}"

              for ((rank = 0; rank < RANKS; rank++)); do
                until ssh -o ConnectTimeout=5 "train-$rank.train" true; do sleep 2; done
                echo "train-$rank.train slots=1"
              done >/tmp/hosts
              # Open MPI would otherwise cut each name at its dot.
              exec mpirun --allow-run-as-root --mca orte_keep_fqdn_hostnames true --hostfile /tmp/hosts "$@"
            - launch
            # What each rank runs.
            - hostname
          env: [{name: RANKS, value: "4"}]
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: keys, secret: {secretName: train-ssh}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
