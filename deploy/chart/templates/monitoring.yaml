{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "regiond.labels" . | fromYaml) (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  # The alerts look for job="regiond".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "regiond.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
  - port: admin
    path: /metrics
    interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "regiond.labels" . | fromYaml) (.Values.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
{{- /* Narrowed to this namespace, so that two releases neither repeat nor mask each other's alerts. */}}
{{- $scope := printf "job=\"regiond\", namespace=%q" .Release.Namespace }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"regiond\"" $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: regiond-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "regiond.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  regiond.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
