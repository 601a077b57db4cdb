{{- if .Values.htcondor.enabled }}
{{- $name := printf "regiond-%s-pools" .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [region.unikorn-cloud.org]
  resources: [htcondors]
  verbs: [list, watch, patch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [htcondors/status]
  verbs: [patch]
# It asks only for those with a pool's label, which RBAC cannot express.
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# Its UID tells which Region is this cluster.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote .Release.Namespace }}}
---
# Bind this to regiond in each team's namespace, and never across the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-objects
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [secrets, configmaps, persistentvolumeclaims, services]
  verbs: [get, create, patch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, create, patch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, create, patch]
# To replace outdated workers together, and to stop those of a pool that has ended.
- apiGroups: [""]
  resources: [pods]
  verbs: [deletecollection]
{{- range .Values.organizations }}
{{- range .spec.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-objects
  namespace: {{ quote . }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-objects}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- range $role, $verbs := dict "edit" "get, list, watch, create, update, patch, delete, deletecollection" "view" "get, list, watch" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "regiond.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: {{ quote $.Values.htcondor.aggregateRoles }}
rules:
- apiGroups: [region.unikorn-cloud.org]
  resources: [htcondors, htcondors/scale]
  verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
