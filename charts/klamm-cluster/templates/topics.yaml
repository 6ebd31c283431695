{{- range $name, $topic := .Values.topics }}
{{- $spec := set ($topic | default dict | deepCopy) "clusterRef" (dict "name" (include "klamm.cluster" $)) }}
{{- include "klamm.resource" (dict "root" $ "kind" "KafkaTopic" "name" $name "spec" $spec) }}
{{- end }}
