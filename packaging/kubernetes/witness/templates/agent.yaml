{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $part := list . "agent" }}
{{- $hubUrl := include "witness.hubUrl" . }}
{{- if not $agent.targets }}
{{- fail "agent.targets is empty: list what may be captured, as in [{namespace: prod, workload: checkout-api}]" }}
{{- end }}
{{- if not (or $hubUrl $agent.settings) }}
{{- fail "the agent has nothing to do: set agent.hubUrl, hub.enabled or agent.settings" }}
{{- end }}
{{- $files := dict "targets.json" (dict "targets" $agent.targets | toPrettyJson) }}
{{- if $agent.settings }}
{{- $_ := set $files "settings.json" (toPrettyJson $agent.settings) }}
{{- end }}
{{- $appArmor := deepCopy $agent.appArmorProfile }}
{{- if eq $appArmor.type "Localhost" }}
{{- $_ := merge $appArmor (dict "localhostProfile" "witness") }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "witness.metadata" $part | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "witness.metadata" $part | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "witness.selector" $part | nindent 6 }}
  # An agent need have no port to probe. One that refuses to start exits within this time, which halts a rollout.
  minReadySeconds: 15
  template:
    metadata:
      labels:
        {{- include "witness.selector" $part | nindent 8 }}
      annotations:
        checksum/files: {{ toJson $files | sha256sum | quote }}
    spec:
      {{- include "witness.pod" $part | nindent 6 }}
      priorityClassName: {{ $agent.priorityClassName | quote }}
      hostPID: true
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a hostPath folder root's, whatever fsGroup says.
        - name: own-state
          image: {{ include "witness.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/bin/chown, "65532:65532", /var/lib/witness]
          resources: {{ toJson $agent.resources }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/witness}
      containers:
        - name: agent
          image: {{ include "witness.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $agent.resources }}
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
            appArmorProfile: {{ toJson $appArmor }}
          env:
            - name: RUNNER_INSTANCE_ID
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: RUNNER_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- if $hubUrl }}
            - name: RUNNER_ENROLL_URL
              value: {{ $hubUrl | quote }}
            - name: RUNNER_TENANT
              value: {{ required "agent.tenant is empty: name the hub's tenant" $agent.tenant | quote }}
            - name: RUNNER_BOOTSTRAP_TOKEN_FILE
              value: /run/secrets/bootstrap/token
            {{- end }}
            {{- if $agent.caSecret }}
            - name: RUNNER_CA_FILE
              value: /run/secrets/hub/ca.crt
            {{- end }}
            {{- if $agent.settings }}
            - name: RUNNER_CONFIG_FILE
              value: /etc/witness/settings.json
            {{- end }}
            {{- with $agent.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/witness}
            # ptop tells a pod's namespace from the names of these folders.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            # One by one, because a ConfigMap's folder has mode 0777, and ptop trusts no list in such a folder.
            {{- range $name, $_ := $files }}
            - {name: files, subPath: {{ $name }}, mountPath: /etc/witness/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $hubUrl }}
            - {name: token, mountPath: /run/secrets/bootstrap, readOnly: true}
            {{- end }}
            {{- if $agent.caSecret }}
            - {name: ca, mountPath: /run/secrets/hub, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          hostPath:
            path: {{ printf "%s/%s/%s" $agent.stateDir .Release.Namespace .Release.Name | quote }}
            type: DirectoryOrCreate
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: files
          configMap:
            name: {{ printf "%s-agent" .Release.Name | quote }}
        {{- if $hubUrl }}
        - name: token
          secret:
            secretName: {{ required "agent.tokenSecret is empty: name the Secret that holds the bootstrap token" $agent.tokenSecret | quote }}
            items: [{key: token, path: token}]
        {{- end }}
        {{- if $agent.caSecret }}
        - name: ca
          secret:
            secretName: {{ $agent.caSecret | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
{{- end }}
