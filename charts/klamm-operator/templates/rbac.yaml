apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "klamm.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
# The operator may delete no claim, volume or StatefulSet, and may read no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "klamm.metadata" . | nindent 2 }}
rules:
  - apiGroups: [klamm.dev]
    resources: [kafkabrokerconfigs, kafkaclusters, kafkatopics]
    verbs: [get, list, watch]
  - apiGroups: [klamm.dev]
    resources: [kafkabrokerconfigs/status, kafkaclusters/status, kafkatopics/status]
    verbs: [patch]
  # For the finalizer of deletionPolicy: Delete.
  - apiGroups: [klamm.dev]
    resources: [kafkatopics]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch]
  # A restart deletes the pod, and its StatefulSet makes the new one.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  {{- if .Values.retainVolumes }}
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "klamm.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "klamm.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "klamm.name" . }}
    namespace: {{ .Release.Namespace | quote }}
