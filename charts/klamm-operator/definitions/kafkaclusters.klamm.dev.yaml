# Generated from operator/api by: UPDATE_CRDS=1 cargo test -p klamm-api
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: kafkaclusters.klamm.dev
spec:
  group: klamm.dev
  names:
    categories:
    - klamm
    kind: KafkaCluster
    plural: kafkaclusters
    singular: kafkacluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.brokers.replicas
      name: Brokers
      type: integer
    - jsonPath: .status.readyBrokers
      name: Available
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster of Klamm brokers.
        properties:
          spec:
            properties:
              brokers:
                description: The nodes that hold the data, with ids from 0.
                properties:
                  replicas:
                    description: How many nodes.
                    format: int32
                    maximum: 200.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: 'Each node''s CPU and memory. One that is not named gets a request: 100m and 256Mi.'
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: As in a container. The broker sizes its buffers by the memory limit.
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: As in a container.
                        type: object
                    type: object
                  storage:
                    description: Each node's disk.
                    properties:
                      className:
                        description: The StorageClass. Absent, the default one.
                        maxLength: 253
                        nullable: true
                        type: string
                      deletionPolicy:
                        default: Retain
                        description: '`Delete` deletes the claims, and so the data, along with the KafkaCluster.'
                        enum:
                        - Retain
                        - Delete
                        type: string
                      size:
                        description: The size of each node's claim, such as `10Gi`.
                        maxLength: 20
                        pattern: ^[0-9]+(\.[0-9]+)?[MGTP]i?$
                        type: string
                        x-kubernetes-validations:
                        - message: the size must be above zero, such as 10Gi
                          rule: quantity(self).isGreaterThan(quantity('0'))
                        - message: changing the size is not supported yet; keep it, and edit the claims to grow the disks
                          rule: quantity(self).compareTo(quantity(oldSelf)) == 0
                    required:
                    - size
                    type: object
                    x-kubernetes-validations:
                    - message: a disk cannot change its storage class; keep className as it is
                      rule: 'has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className : !has(oldSelf.className)'
                required:
                - replicas
                - storage
                type: object
                x-kubernetes-validations:
                - message: removing brokers is not supported yet, because their data would have to move; keep replicas as it is, or raise it
                  rule: self.replicas >= oldSelf.replicas
              configRef:
                description: A KafkaBrokerConfig in this namespace. The cluster waits for it.
                nullable: true
                properties:
                  name:
                    description: The KafkaBrokerConfig's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              controllers:
                description: Dedicated controllers, with ids from 1000. Absent, the first three brokers hold the quorum.
                nullable: true
                properties:
                  replicas:
                    description: How many nodes.
                    format: int32
                    maximum: 200.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: 'Each node''s CPU and memory. One that is not named gets a request: 100m and 256Mi.'
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: As in a container. The broker sizes its buffers by the memory limit.
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: As in a container.
                        type: object
                    type: object
                  storage:
                    description: Each node's disk.
                    properties:
                      className:
                        description: The StorageClass. Absent, the default one.
                        maxLength: 253
                        nullable: true
                        type: string
                      deletionPolicy:
                        default: Retain
                        description: '`Delete` deletes the claims, and so the data, along with the KafkaCluster.'
                        enum:
                        - Retain
                        - Delete
                        type: string
                      size:
                        description: The size of each node's claim, such as `10Gi`.
                        maxLength: 20
                        pattern: ^[0-9]+(\.[0-9]+)?[MGTP]i?$
                        type: string
                        x-kubernetes-validations:
                        - message: the size must be above zero, such as 10Gi
                          rule: quantity(self).isGreaterThan(quantity('0'))
                        - message: changing the size is not supported yet; keep it, and edit the claims to grow the disks
                          rule: quantity(self).compareTo(quantity(oldSelf)) == 0
                    required:
                    - size
                    type: object
                    x-kubernetes-validations:
                    - message: a disk cannot change its storage class; keep className as it is
                      rule: 'has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className : !has(oldSelf.className)'
                required:
                - replicas
                - storage
                type: object
                x-kubernetes-validations:
                - message: changing the number of controllers is not supported yet; keep replicas as it is
                  rule: self.replicas == oldSelf.replicas
              image:
                description: The broker image. Absent, the cluster keeps the one it was founded with.
                maxLength: 512
                nullable: true
                pattern: ^\S+$
                type: string
              listeners:
                description: Where clients inside Kubernetes connect.
                items:
                  properties:
                    authentication:
                      default: scram-sha-512
                      description: For now it must be set to `none`.
                      enum:
                      - none
                      - scram-sha-512
                      type: string
                    name:
                      description: Also the name of its port in the Services.
                      maxLength: 15
                      pattern: ^[a-z][a-z0-9]*(-[a-z0-9]+)*$
                      type: string
                      x-kubernetes-validations:
                      - message: controller, replication and http name the cluster's own ports; choose another name
                        rule: '!(self in [''controller'', ''replication'', ''http''])'
                    port:
                      description: The port, in the pods and in the Services.
                      format: int32
                      maximum: 65535.0
                      minimum: 1024.0
                      type: integer
                      x-kubernetes-validations:
                      - message: 9090, 9091 and 9404 are the cluster's own ports; choose another, such as 9092
                        rule: '!(self in [9090, 9091, 9404])'
                    tls:
                      default: true
                      description: For now it must be set to false.
                      type: boolean
                  required:
                  - name
                  - port
                  type: object
                  x-kubernetes-validations:
                  - message: 'TLS and authentication are not supported yet; set tls: false and authentication: none to accept that any pod can read, write and delete topics'
                    rule: '!self.tls && self.authentication == ''none'''
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two listeners have the same port; give each its own
                  rule: self.all(one, self.exists_one(other, other.port == one.port))
            required:
            - brokers
            - listeners
            type: object
            x-kubernetes-validations:
            - message: moving the quorum is not supported yet; keep spec.controllers as the cluster was created
              rule: has(self.controllers) == has(oldSelf.controllers)
          status:
            default:
              observedGeneration: -1
            description: The part of every status that tools such as Flux read.
            nullable: true
            properties:
              clusterId:
                description: The id that the cluster chose when it was founded.
                nullable: true
                type: string
              conditions:
                description: Always `Ready`. While that is false, also `Reconciling` (wait) or `Stalled` (act).
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              image:
                description: The image that the pods run, or are being moved to.
                nullable: true
                type: string
              listeners:
                description: How to reach each listener.
                items:
                  properties:
                    bootstrapServers:
                      description: The value for a client's `bootstrap.servers`.
                      type: string
                    name:
                      description: The listener's name in the spec.
                      type: string
                  required:
                  - bootstrapServers
                  - name
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: The generation that this status describes; -1 until the operator has seen the resource.
                format: int64
                type: integer
              readyBrokers:
                description: How many broker pods are Ready.
                format: int32
                nullable: true
                type: integer
              voters:
                description: The ids of the nodes that hold the metadata quorum.
                items:
                  format: int32
                  type: integer
                type: array
            type: object
        required:
        - spec
        title: KafkaCluster
        type: object
        x-kubernetes-validations:
        - message: the name becomes part of host names; use at most 40 of a-z, 0-9 and '-', a letter first
          rule: size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')
    served: true
    storage: true
    subresources:
      status: {}
