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
      - path: /api/v1/tunnel
        pathType: Exact
        backend:
          service:
            name: regiond-tunnel
            port: {name: api}
---
# A new replica is ready only once it has the regions of the sites that dial it, so they must reach it before.
apiVersion: v1
kind: Service
metadata:
  name: regiond-tunnel
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  # Some Ingress controllers reach only a Service that has node ports.
  type: {{ if eq .Values.service.type "ClusterIP" }}ClusterIP{{ else }}NodePort{{ end }}
  publishNotReadyAddresses: true
  selector: {{- include "regiond.selector" . | nindent 4 }}
  ports:
  - name: api
    port: {{ include "regiond.servicePort" . }}
    targetPort: api
    appProtocol: {{ if .Values.tls.enabled }}https{{ else }}http{{ end }}
{{- end }}
