# yaml-language-server: $schema=stack.schema.json
# A whole lab: a fixed fleet of 256 H100 nodes in three fabrics, which four teams share. Every id here is made up.
config:
  azure-native:location: westus3
  kilonode:cluster:
    hubStack: hub
    kubernetesVersion: "1.36"
    zones: [1, 2, 3]
    etcd:
      main: {count: 3, vmSize: Standard_D4ds_v5}
      events: {count: 3, vmSize: Standard_D2ds_v5}
    apiServers: {count: 3, vmSize: Standard_D4ds_v5}
    pools:
      system: {vmSize: Standard_E8ds_v5, min: 3, podsPerNode: 30}
      cpu: {vmSize: Standard_D32ds_v5, min: 2, max: 40, podsPerNode: 15}
      # The fabrics hold 100, 100 and 56 nodes. Less their spares, the teams can have 98, 98 and 54.
      h100: {vmSize: Standard_ND96isr_H100_v5, min: 256, max: 256, zones: [1], infiniband: true, spares: 2, osDisk: Premium_LRS}
    login:
      clientId: 00000000-0000-0000-0000-0000000000c1
      admins: [00000000-0000-0000-0000-0000000000a0]
    workloadIdentity: true
    fileSystems:
      home: {nfs: "10.0.2.4:/home", options: [vers=4.1, nconnect=8]}
      datasets: {nfs: "10.0.2.4:/datasets", options: [vers=4.1, nconnect=8], readOnly: true}
    teams:
      language:
        groups: [00000000-0000-0000-0000-0000000000a1]
        nodes: {h100: 96}
        fileSystems: [home, datasets]
      speech:
        groups: [00000000-0000-0000-0000-0000000000a2]
        nodes: {h100: 48}
        fileSystems: [home, datasets]
      vision:
        groups: [00000000-0000-0000-0000-0000000000a3]
        nodes: {h100: 48, cpu: 10}
        fileSystems: [home, datasets]
        readOnlyStorage:
          - /subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/data/providers/Microsoft.Storage/storageAccounts/lab/blobServices/default/containers/images
      # With no share, its jobs run on the nodes that are idle.
      visitors:
        groups: [00000000-0000-0000-0000-0000000000a4]
        fileSystems: [home]
