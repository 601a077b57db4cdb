{{- range .Values.organizations }}
---
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: Organization
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
spec: {{- toYaml .spec | nindent 2 }}
{{- if $.Values.claims.enabled }}
{{- range .spec.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: regiond-{{ $.Release.Namespace }}-delivery
  namespace: {{ quote . }}
  labels: {{- include "regiond.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-{{ $.Release.Namespace }}-delivery}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
