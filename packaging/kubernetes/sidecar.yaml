# An agent for one service, in that service's own pod. It sees no process outside the pod and no folder of the node.
# Put in your own images, tenant and hub, and make the Secret witness-bootstrap with the key "token".
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout-witness
data:
  targets.json: '{"targets": [{"workload": "checkout-api"}]}'
  ca.crt: "" # the hub's private CA; if it has none, remove RUNNER_CA_FILE below
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      shareProcessNamespace: true
      automountServiceAccountToken: false
      # The runtime's default AppArmor profile will do, since it lets its own containers read each other.
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: checkout-api
          image: registry.example.com/checkout-api:1.0
          # Not the agent's user, or the service could read the agent's key.
          securityContext: {runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: witness
          image: registry.example.com/witness:0.1.0
          args: [run]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            # Without this, ptop's file capabilities are ignored. witness itself holds none.
            allowPrivilegeEscalation: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYS_ADMIN]
          env:
            # The key lasts as long as the pod, so each pod enrolls under a name of its own.
            - {name: RUNNER_INSTANCE_ID, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RUNNER_TENANT, value: acme}
            - {name: RUNNER_ENROLL_URL, value: "https://hub.example.com:4747"}
            - {name: RUNNER_CA_FILE, value: /etc/witness/ca.crt}
            - {name: RUNNER_BOOTSTRAP_TOKEN_FILE, value: /run/secrets/bootstrap/token}
          volumeMounts:
            - {name: witness-state, mountPath: /var/lib/witness}
            - {name: witness-token, mountPath: /run/secrets/bootstrap, readOnly: true}
            # One by one, because a ConfigMap's folder has mode 0777, and ptop trusts no list in such a folder.
            - {name: witness-files, subPath: targets.json, mountPath: /etc/witness/targets.json, readOnly: true}
            - {name: witness-files, subPath: ca.crt, mountPath: /etc/witness/ca.crt, readOnly: true}
      volumes:
        - {name: witness-state, emptyDir: {}}
        - {name: witness-token, secret: {secretName: witness-bootstrap}}
        - {name: witness-files, configMap: {name: checkout-witness}}
