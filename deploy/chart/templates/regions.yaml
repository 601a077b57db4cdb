{{- range .Values.regions }}
---
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: Region
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "regiond.labels" $ | nindent 4 }}
    {{- with .displayName }}
    unikorn-cloud.org/name: {{ quote . }}
    {{- end }}
  {{- with .description }}
  annotations:
    unikorn-cloud.org/description: {{ quote . }}
  {{- end }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
