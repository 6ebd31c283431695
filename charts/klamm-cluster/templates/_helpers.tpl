{{- define "klamm.cluster" -}}
{{ .Values.name | default .Release.Name }}
{{- end }}

{{/* One resource, from .kind, .name, .spec, .annotations and .root. */}}
{{- define "klamm.resource" }}
---
apiVersion: klamm.dev/v1alpha1
kind: {{ .kind }}
metadata:
  name: {{ .name | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: {{ .root.Chart.Name }}
    app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
