{{- $name := include "klamm.cluster" . }}
{{- $spec := deepCopy .Values.cluster }}
{{- if $spec.external }}
{{- if .Values.config }}
{{- fail "config cannot be applied to an external cluster; remove it" }}
{{- end }}
{{- $spec = omit $spec "brokers" "listeners" }}
{{- else }}
{{- $_ := set $spec "configRef" (dict "name" $name) }}
{{- include "klamm.resource" (dict "root" . "kind" "KafkaBrokerConfig" "name" $name "spec" (.Values.config | default dict)) }}
{{- end }}
{{- include "klamm.resource" (dict "root" . "kind" "KafkaCluster" "name" $name "spec" $spec "annotations" .Values.annotations) }}
