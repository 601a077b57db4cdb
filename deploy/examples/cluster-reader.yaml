# Apply this to a cluster that is to be a region. It lets regiond read the capacity.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: regiond-reader
  namespace: kube-system
---
# Kubernetes fills this in with the keys token and ca.crt.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: regiond-reader
  namespace: kube-system
  annotations:
    kubernetes.io/service-account.name: regiond-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-reader
rules:
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [list, watch]
# GPUs that pods claim through dynamic resource allocation.
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, resourceclaims]
  verbs: [list, watch]
# The cluster's ID is in one of these, or else it is the UID of kube-system.
- apiGroups: [about.k8s.io]
  resources: [clusterproperties]
  resourceNames: [cluster.clusterset.k8s.io, id.k8s.io]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
- nonResourceURLs: [/readyz, /version, /apis]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-reader}
subjects:
- {kind: ServiceAccount, name: regiond-reader, namespace: kube-system}
