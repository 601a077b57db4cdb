{{- include "regiond.check" . }}
{{- $volumes := include "regiond.volumes" . | fromYamlArray }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: regiond
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regiond.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "regiond.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "regiond.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: regiond
      # The variables of a Service named regiond would share the prefix of the daemon's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds 30 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
      - name: regiond
        image: {{ include "regiond.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args: {{- include "regiond.args" . | nindent 8 }}
        {{- with .Values.env }}
        env: {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - name: api
          containerPort: {{ include "regiond.port" .Values.listen.api }}
        - name: admin
          containerPort: {{ include "regiond.port" .Values.listen.admin }}
        startupProbe:
          httpGet: {path: /healthz, port: admin}
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: admin}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 5
          timeoutSeconds: 3
        lifecycle:
          preStop:
            sleep: {seconds: {{ .Values.preStopSeconds }}}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- with .Values.resources }}
        resources: {{- toYaml . | nindent 10 }}
        {{- end }}
      {{- with $volumes }}
        volumeMounts:
        {{- range . }}
        - {name: {{ .name }}, mountPath: /etc/regiond/{{ .name }}, readOnly: true}
        {{- end }}
      volumes: {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
      {{- with .Values.topologySpreadConstraints }}
      {{- toYaml . | nindent 6 }}
      {{- else }}
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "regiond.selector" $ | nindent 12 }}
      {{- end }}
      {{- end }}
