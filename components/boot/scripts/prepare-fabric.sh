#!/bin/bash
# prepare-fabric [TOPOLOGY]: writes the spec that each container starts from, with what NCCL needs on this size.
# So no pod needs a host path for it. An image or a pod can still set each variable for itself.
set -euo pipefail

mkdir -p /run/kilonode
inside=/etc/nccl-topology.xml settings=/run/kilonode/nccl.conf
printf '%s\n' NCCL_IB_PCI_RELAXED_ORDERING=1 NCCL_IGNORE_CPU_AFFINITY=1 ${1:+"NCCL_TOPO_FILE=$inside"} >$settings
chmod 644 $settings
# A rank that MPI starts over SSH has lost the container's environment, so NCCL's own file has the settings too.
jq --arg topology "${1:-}" --arg inside $inside --arg settings $settings --rawfile lines $settings '
  def mount($source; $destination): {$source, $destination, type: "bind", options: ["bind", "ro"]};
  .process.env += ($lines | rtrimstr("\n") | split("\n")) |
  .mounts += [mount($settings; "/etc/nccl.conf"), (select($topology != "") | mount($topology; $inside))]
  ' /etc/kilonode/oci-spec.json >/run/kilonode/oci-spec.json
