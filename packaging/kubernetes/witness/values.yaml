image:
  # Where you pushed the image, as in registry.example.com/witness.
  repository: ""
  # The chart's appVersion if empty. A digest takes the tag's place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

agent:
  enabled: true
  # The target list, as in [{namespace: prod, workload: checkout-api}].
  targets: []
  # Continuous mode and exporters: the contents of RUNNER_CONFIG_FILE.
  settings: {}
  tenant: ""
  # The chart's own hub if empty and that is enabled. With no hub at all, `settings` is required.
  hubUrl: ""
  # A Secret whose key "token" is a bootstrap token with a use for each node.
  tokenSecret: ""
  # A Secret whose key "ca.crt" is the hub's private CA.
  caSecret: ""
  # Each node keeps its key, history and spool under this folder, by namespace and release.
  stateDir: /var/lib/witness-kubernetes
  # Load apparmor/witness on every node, or set {type: Unconfined} where nodes have no AppArmor.
  appArmorProfile:
    type: Localhost
  env: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  priorityClassName: ""

hub:
  enabled: false
  # A Secret of type kubernetes.io/tls, for the name RELEASE-hub.NAMESPACE.svc.
  tlsSecret: ""
  # More options for `witness hub`.
  args: []
  env: []
  storage:
    size: 20Gi
    className: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
