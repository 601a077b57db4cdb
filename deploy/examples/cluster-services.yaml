# Apply this after cluster-reader.yaml, to a cluster whose Region has exportServices.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-services
rules:
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-services
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-services}
subjects:
- {kind: ServiceAccount, name: regiond-reader, namespace: kube-system}
