apiVersion: v1
kind: ServiceAccount
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [region.unikorn-cloud.org]
  resources: [regions, peers]
  verbs: [get, list, watch, patch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [hubs, organizations]
  verbs: [list, watch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [regions/status, peers/status, hubs/status, organizations/status]
  verbs: [patch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [identities, usageledgers]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, create, update, delete]
# RBAC cannot limit create to one name.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [regiond-installation]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [regiond-holds]
  verbs: [get, list, watch, patch]
{{- if include "regiond.issues" . }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [regiond-ca]
  verbs: [get, update]
{{- end }}
{{- if .Values.htcondor.enabled }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [regiond-pools]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if .Values.dns.domain }}
- apiGroups: [externaldns.k8s.io]
  resources: [dnsendpoints]
  verbs: [list, create, patch, delete]
{{- end }}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: regiond}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote .Release.Namespace }}}
{{- range without (.Values.secretNamespaces | default list) .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: regiond-{{ $.Release.Namespace }}-secrets
  namespace: {{ quote . }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: regiond-{{ $.Release.Namespace }}-secrets
  namespace: {{ quote . }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: regiond-{{ $.Release.Namespace }}-secrets}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- range without (.Values.tls.caNamespaces | default list) .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: regiond-{{ $.Release.Namespace }}-ca
  namespace: {{ quote . }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [regiond-ca-{{ $.Release.Namespace }}]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: regiond-{{ $.Release.Namespace }}-ca
  namespace: {{ quote . }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: regiond-{{ $.Release.Namespace }}-ca}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- if .Values.auth.tokenReview.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-{{ .Release.Namespace }}-token-review
  labels: {{- include "regiond.labels" . | nindent 4 }}
rules:
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-{{ .Release.Namespace }}-token-review
  labels: {{- include "regiond.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-{{ .Release.Namespace }}-token-review}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote .Release.Namespace }}}
{{- end }}
