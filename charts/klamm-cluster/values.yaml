# The name of the KafkaCluster and of its KafkaBrokerConfig. Empty means the release's name.
name: ""

# The KafkaCluster's spec, without configRef. With `external`, the brokers and listeners are left out.
cluster:
  brokers:
    replicas: 3
    storage:
      size: 10Gi
  # Any pod that reaches this listener can read, write and delete topics.
  listeners:
    - name: plain
      port: 9092
      tls: false
      authentication: none

# The KafkaCluster's annotations, such as the one that asks for a restart.
annotations: {}

# The KafkaBrokerConfig's spec, such as {properties: {log.retention.hours: 72}}.
config: {}

# Each KafkaTopic's spec by its name, without clusterRef, such as {orders: {partitions: 12}}.
topics: {}
