{{/* One operator serves every namespace, so the name is fixed: a second release fails to install. */}}
{{- define "klamm.name" -}}
klamm-operator
{{- end }}

{{- define "klamm.selector" -}}
app.kubernetes.io/name: {{ include "klamm.name" . }}
{{- end }}

{{- define "klamm.metadata" -}}
name: {{ include "klamm.name" . }}
labels:
  {{- include "klamm.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
