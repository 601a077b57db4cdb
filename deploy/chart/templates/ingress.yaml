{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.enabled needs ingress.host" .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
  - hosts: [{{ quote $host }}]
    secretName: {{ quote . }}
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
