{{- if or .Values.auth.bindings (not .Values.auth.defaultGroups) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: regiond-bindings
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
data:
  bindings.yaml: |
    {{- dict "defaultGroups" .Values.auth.defaultGroups "bindings" .Values.auth.bindings | toYaml | nindent 4 }}
{{- end }}
