{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "regiond.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
  {{- range $port, $peers := dict "api" $policy.apiFrom "admin" $policy.adminFrom }}
  {{- /* A rule with no peers would admit everyone. */}}
  {{- if $peers }}
  - ports: [{port: {{ $port }}, protocol: TCP}]
    from: {{- toYaml $peers | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- with $policy.egress }}
  egress: {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
