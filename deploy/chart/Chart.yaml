apiVersion: v2
name: regiond
description: Flavors, verified images and per-cluster identities for OpenStack GPU clouds
type: application
version: 0.1.0
appVersion: 0.1.0
# The image has no shell, so the pod relies on the kubelet's own preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [openstack, gpu, cluster-api]
