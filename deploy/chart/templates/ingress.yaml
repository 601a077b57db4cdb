{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.enabled needs ingress.host" .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
  {{- $backend := ternary (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") dict .Values.tls.enabled }}
  {{- with merge dict (.Values.ingress.annotations | default dict) $backend }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .Values.ingress.tls }}
  tls:
  - hosts: [{{ quote $host }}]
    {{- with .Values.ingress.tlsSecretName }}
    secretName: {{ quote . }}
    {{- end }}
  {{- end }}
  rules:
  - host: {{ quote $host }}
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service:
            name: regiond
            port: {name: api}
{{- end }}
