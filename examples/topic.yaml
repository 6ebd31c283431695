# A topic that keeps its records for a day. See docs/topics.md.
apiVersion: klamm.dev/v1alpha1
kind: KafkaTopic
metadata:
  name: orders
spec:
  clusterRef:
    name: demo
  partitions: 12
  replicas: 3
  config:
    retention.ms: 86400000
  deletionPolicy: Retain # the topic outlives this resource
