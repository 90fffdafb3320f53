{{- if .Values.hub.enabled }}
{{- $hub := .Values.hub }}
{{- $part := list . "hub" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "witness.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "witness.selector" $part | nindent 4 }}
  ports:
    - {name: https, port: 4747, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "witness.metadata" $part | nindent 2 }}
spec:
  # Its store belongs to one process.
  replicas: 1
  serviceName: {{ printf "%s-hub" .Release.Name | quote }}
  selector:
    matchLabels:
      {{- include "witness.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "witness.selector" $part | nindent 8 }}
    spec:
      {{- include "witness.pod" $part | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: {{ include "witness.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - hub
            - --listen=0.0.0.0:4747
            - --tls-cert=/run/secrets/tls/tls.crt
            - --tls-key=/run/secrets/tls/tls.key
            {{- with $hub.args }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env: {{ toJson $hub.env }}
          ports:
            - {name: https, containerPort: 4747}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $hub.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/witness-hub}
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /run/secrets/tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: tls
          secret:
            secretName: {{ required "hub.tlsSecret is empty: agents reach the hub over TLS only, so name the Secret that holds its certificate" $hub.tlsSecret | quote }}
            defaultMode: 288 # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $hub.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ $hub.storage.size | quote }}
{{- end }}
