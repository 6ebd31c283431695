apiVersion: v2
name: klamm-operator
description: The operator for Klamm, a Kafka-compatible broker, with its CRDs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
keywords: [kafka, operator]
