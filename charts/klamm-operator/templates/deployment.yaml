apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "klamm.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # There is no leader election, so two operators must not run at once.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "klamm.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "klamm.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "klamm.name" . }}
      enableServiceLinks: false
      {{- $secrets := list }}
      {{- range .Values.imagePullSecrets }}
      {{- if kindIs "string" . }}{{ $secrets = append $secrets . }}{{ else }}{{ $secrets = append $secrets .name }}{{ end }}
      {{- end }}
      {{- with $secrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ .Values.image | quote }}
          imagePullPolicy: IfNotPresent
          args:
            - {{ print "--broker-image=" .Values.brokerImage | quote }}
            - {{ print "--cluster-domain=" .Values.clusterDomain | quote }}
            {{- range $secrets }}
            - {{ print "--image-pull-secret=" . | quote }}
            {{- end }}
          env:
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
