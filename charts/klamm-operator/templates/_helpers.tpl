{{/* The name is fixed, so that a second release for the same namespaces fails to install. */}}
{{- define "klamm.name" -}}
klamm-operator
{{- end }}

{{- define "klamm.selector" -}}
app.kubernetes.io/name: {{ include "klamm.name" . }}
{{- end }}

{{- define "klamm.labels" -}}
labels:
  {{- include "klamm.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "klamm.metadata" -}}
name: {{ include "klamm.name" . }}
namespace: {{ .Release.Namespace | quote }}
{{ include "klamm.labels" . }}
{{- end }}

{{/* A role with its binding, from .name, .rules and .root. With no .namespace they are the whole cluster's. */}}
{{- define "klamm.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  {{- include "klamm.labels" $.root | nindent 2 }}
{{- if $suffix }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $.name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "klamm.name" $.root }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules:
  {{- $.rules | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
