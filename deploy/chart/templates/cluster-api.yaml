{{- if .Values.clusterAPI.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-{{ .Release.Namespace }}-cluster-api
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources:
  - openstackclusteridentities
  - openstackclusters
  - openstackfloatingippools
  - openstackmachines
  - openstackservers
  verbs: [list]
# For the labels that an OpenStackClusterIdentity selects by.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [addons.cluster.x-k8s.io]
  resources: [clusterresourcesetbindings]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-{{ .Release.Namespace }}-cluster-api
  labels: {{- include "regiond.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-{{ .Release.Namespace }}-cluster-api}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote .Release.Namespace }}}
{{- end }}
