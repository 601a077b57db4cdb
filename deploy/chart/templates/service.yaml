apiVersion: v1
kind: Service
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "regiond.selector" . | nindent 4 }}
  ports:
  - name: api
    port: {{ include "regiond.servicePort" . }}
    targetPort: api
    appProtocol: {{ if .Values.tls.enabled }}https{{ else }}http{{ end }}
---
# Apart from the API's Service, so that a load balancer never exposes the admin port.
apiVersion: v1
kind: Service
metadata:
  name: regiond-admin
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "regiond.selector" . | nindent 4 }}
  ports:
  - name: admin
    port: {{ include "regiond.port" .Values.listen.admin }}
    targetPort: admin
