{{- define "witness.image" -}}
{{- $repository := required "image.repository is empty: push the image to a registry of yours, and name it here" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* These two take the root context and the component's name. */}}
{{- define "witness.selector" -}}
app.kubernetes.io/name: witness
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "witness.metadata" -}}
name: {{ printf "%s-%s" (first .).Release.Name (last .) | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "witness.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* What both pods share. Neither gets a token for the Kubernetes API. */}}
{{- define "witness.pod" -}}
{{- $values := get (first .).Values (last .) -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
{{- end -}}

{{- define "witness.hubUrl" -}}
{{- if .Values.agent.hubUrl -}}
{{ .Values.agent.hubUrl }}
{{- else if .Values.hub.enabled -}}
https://{{ .Release.Name }}-hub.{{ .Release.Namespace }}.svc:4747
{{- end -}}
{{- end -}}
