# shellcheck shell=bash
# The programs of workers, and a container store that holds the preloaded images.

# The kubelet learns of a shutdown over D-Bus.
packages dbus iproute2 iptables mdadm nfs-common nftables
# mount.nfs starts these for a mount of version 3. No other node need listen on their ports.
systemctl disable rpcbind.service rpcbind.socket
# A mount that names no version starts from this one. With 4.2, files of NFS-Ganesha before 6.2 read as zeros.
printf '%s\n' '[ NFSMount_Global_Options ]' Defaultvers=4.1 >/etc/nfsmount.conf
# Only mount-disk assembles an array.
echo 'AUTO -all' >/etc/mdadm/mdadm.conf
kubernetes kubelet kube-proxy

containerd=containerd-${CONTAINERD:?}-linux-amd64.tar.gz
download "github.com/containerd/containerd/releases/download/v$CONTAINERD/$containerd" "$containerd.sha256sum"
tar --extract --no-same-owner --file "$containerd" --directory /usr/local

download "github.com/opencontainers/runc/releases/download/v${RUNC:?}/runc.amd64" runc.sha256sum
install runc.amd64 /usr/local/bin/runc

cni=cni-plugins-linux-amd64-v${CNI:?}.tgz
download "github.com/containernetworking/plugins/releases/download/v$CNI/$cni" "$cni.sha256"
mkdir -p /opt/cni/bin
tar --extract --no-same-owner --file "$cni" --directory /opt/cni/bin

# Each boot that finds the local disk blank copies this store to it, already unpacked.
export CONTAINERD_ADDRESS=$PWD/containerd.sock CONTAINERD_NAMESPACE=k8s.io
cat >containerd.toml <<'END'
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri"]
END
containerd --config containerd.toml --root /var/lib/kilonode/containerd --state "$PWD/state" \
  --address "$CONTAINERD_ADDRESS" --log-level warn &
daemon=$!
until [[ -S $CONTAINERD_ADDRESS ]]; do
  kill -0 "$daemon"
  sleep 1
done

for image in "${PAUSE_IMAGE:?}" "${PRELOAD_IMAGES[@]}"; do
  if [[ $MIRROR ]]; then
    download_image "$image"
    ctr images import --index-name "$image" image.tar
  elif [[ " ${PRIVATE_IMAGES[*]} " == *" $image "* ]]; then
    # The identity's role is new, and can take 10 minutes to apply.
    retry 900 pull_private "$image" "msi_res_id=${PULLER:?}"
  else
    ctr images pull "$image" >/dev/null
  fi
  # The kubelet's garbage collection passes over pinned images.
  ctr images label "$image" io.cri-containerd.pinned=pinned
done
# Each container starts from this. With a raw socket, one on the host network could read the node's tokens off the wire.
# Without the default limits, a container inherits containerd's.
ctr oci spec | jq 'del(.process.rlimits) | .process.capabilities[] -= ["CAP_NET_RAW"]' >/etc/kilonode/oci-spec.json
kill "$daemon"
wait "$daemon"
