# Broker settings, with the keys of Kafka's server.properties. See docs/settings.md.
apiVersion: klamm.dev/v1alpha1
kind: KafkaBrokerConfig
metadata:
  name: standard
spec:
  properties:
    log.retention.hours: 72
    num.partitions: 6
  overrides:
    - nodes: [2]
      properties:
        num.io.threads: 4
