{{- if .Values.claims.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-{{ .Release.Namespace }}-claims
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [region.unikorn-cloud.org]
  resources: [identityclaims]
  verbs: [get, list, watch, patch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [identityclaims/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-{{ .Release.Namespace }}-claims
  labels: {{- include "regiond.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-{{ .Release.Namespace }}-claims}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote .Release.Namespace }}}
---
# Bind this to regiond in each team's namespace, and never across the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-{{ .Release.Namespace }}-delivery
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, update]
# For a finalizer, so that the rights above outlast a Secret in a namespace that is being deleted.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  resourceNames: [regiond-{{ .Release.Namespace }}-delivery]
  verbs: [get, update]
{{- range $role, $verbs := dict "edit" "get, list, watch, create, update, patch, delete, deletecollection" "view" "get, list, watch" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-{{ $.Release.Namespace }}-claims-{{ $role }}
  labels:
    {{- include "regiond.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: {{ quote $.Values.claims.aggregateRoles }}
rules:
- apiGroups: [region.unikorn-cloud.org]
  resources: [identityclaims]
  verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
