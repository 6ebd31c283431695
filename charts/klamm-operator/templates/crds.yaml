{{- /* Templates, so that an upgrade upgrades them. Their annotations keep them through an uninstall or a prune. */}}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
---
{{ $.Files.Get $path | splitList "\n---\n" | last }}
{{- end }}
{{- end }}
