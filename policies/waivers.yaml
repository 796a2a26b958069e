# Findings that we accept. They are still reported, and no longer block.
#
#   rule      the rule's name
#   resource  as the finding names it; * stands for any text
#   reason    why this is acceptable
#   stack     optional: the one stack that it holds for
#   expires   optional: the last day on which it holds, as YYYY-MM-DD

- rule: alerts-delivered
  resource: "*"
  stack: dev
  reason: A sample knows nobody to tell. Set cluster.alerts.receiver, and delete this waiver.

# The large samples.
- {rule: alerts-delivered, resource: "*", stack: h100-2000, reason: A sample knows nobody to tell.}
- {rule: alerts-delivered, resource: "*", stack: lab, reason: A sample knows nobody to tell.}
- {rule: alerts-delivered, resource: "*", stack: nodes-2500, reason: A sample knows nobody to tell.}
- {rule: alerts-delivered, resource: "*", stack: nodes-7500, reason: A sample knows nobody to tell.}
- rule: daemonset-api-access
  resource: DaemonSet/node-agents/flannel
  stack: nodes-2500
  reason: >-
    Flannel learns each node's subnet by watching Nodes from every node. That is bearable at 2,500 nodes;
    larger clusters use podNetwork: native.
