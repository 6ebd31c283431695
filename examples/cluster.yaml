# Three brokers, which also hold the metadata quorum. Clients connect to demo-bootstrap:9092.
# See docs/clusters.md.
apiVersion: klamm.dev/v1alpha1
kind: KafkaCluster
metadata:
  name: demo
spec:
  brokers:
    replicas: 3
    storage:
      size: 10Gi
  configRef:
    name: standard
  listeners:
    - name: plain
      port: 9092
      tls: false
      authentication: none
