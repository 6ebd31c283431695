# Generated from operator/api by: UPDATE_CRDS=1 cargo test -p klamm-api
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: kafkabrokerconfigs.klamm.dev
spec:
  group: klamm.dev
  names:
    categories:
    - klamm
    kind: KafkaBrokerConfig
    plural: kafkabrokerconfigs
    singular: kafkabrokerconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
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
        description: Broker settings for the KafkaClusters that name it in spec.configRef.
        properties:
          spec:
            properties:
              overrides:
                default: []
                description: Further keys for some nodes. A later entry wins over an earlier one.
                items:
                  properties:
                    nodes:
                      description: 'Node ids: brokers count from 0, dedicated controllers from 1000.'
                      items:
                        format: int32
                        maximum: 1999.0
                        minimum: 0.0
                        type: integer
                      minItems: 1
                      type: array
                    properties:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: Keys that replace or add to `spec.properties` on those nodes.
                      type: object
                  required:
                  - nodes
                  - properties
                  type: object
                type: array
              properties:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                default: {}
                description: Keys of `server.properties`, for every node. Values are text, numbers or booleans.
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: The part of every status that tools such as Flux read.
            nullable: true
            properties:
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
              observedGeneration:
                default: -1
                description: The generation that this status describes; -1 until the operator has seen the resource.
                format: int64
                type: integer
              warnings:
                description: Keys that are accepted but unknown or without effect.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: KafkaBrokerConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
