# The operator's image. The defaults are what `make images` builds.
image: localhost/klamm-operator:0.1.0

# The image for new clusters that name none. Existing clusters keep theirs.
brokerImage: localhost/klamm-broker:0.1.0

# For both images, such as [{name: registry}]. Each Secret must exist in the operator's namespace,
# and in every namespace that has a cluster. Changing the list rolls the clusters' pods.
imagePullSecrets: []

# The DNS suffix of Services.
clusterDomain: cluster.local

# Lets the operator set its clusters' PersistentVolumes to Retain, and bind them again when a
# cluster returns. Without it, deleting a namespace can destroy the data of the clusters in it.
retainVolumes: true

# A filter in the form of RUST_LOG.
logLevel: info

resources:
  requests:
    cpu: 50m
    memory: 64Mi
