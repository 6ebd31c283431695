{{- $name := include "klamm.name" . }}
{{- $watched := include "klamm.rules.watched" . }}
{{- $global := include "klamm.rules.global" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "klamm.metadata" . | nindent 2 }}
{{- $election := include "klamm.rules.election" . }}
{{- include "klamm.grant" (dict "root" . "name" (print $name "-election") "namespace" .Release.Namespace "rules" $election) }}
{{- if .Values.watchNamespaces }}
{{- range .Values.watchNamespaces }}
{{- include "klamm.grant" (dict "root" $ "name" $name "namespace" . "rules" $watched) }}
{{- end }}
{{- if $global }}
{{- include "klamm.grant" (dict "root" . "name" (print $name "-" .Release.Namespace) "rules" $global) }}
{{- end }}
{{- else }}
{{- include "klamm.grant" (dict "root" . "name" $name "rules" (print $watched $global)) }}
{{- end }}
