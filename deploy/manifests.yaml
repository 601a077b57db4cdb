# Rendered from the chart by deploy/render. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: regiond
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: regiond/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: regiond
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: regiond
      app.kubernetes.io/instance: "regiond"
---
# Source: regiond/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: regiond
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
---
# Source: regiond/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-regiond-token-review
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
rules:
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
---
# Source: regiond/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-regiond-token-review
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-regiond-token-review}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: "regiond"}
---
# Source: regiond/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: regiond
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
rules:
- apiGroups: [region.unikorn-cloud.org]
  resources: [regions]
  verbs: [get, list, watch, patch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [regions/status]
  verbs: [patch]
- apiGroups: [region.unikorn-cloud.org]
  resources: [identities]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, create, update, delete]
# RBAC cannot limit create to one name.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [regiond-installation]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
# Source: regiond/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: regiond
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: regiond}
subjects:
- {kind: ServiceAccount, name: regiond, namespace: "regiond"}
---
# Source: regiond/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: regiond
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
  ports:
  - name: api
    port: 8080
    targetPort: api
    appProtocol: http
---
# Source: regiond/templates/service.yaml
# Apart from the API's Service, so that a load balancer never exposes the admin port.
apiVersion: v1
kind: Service
metadata:
  name: regiond-admin
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
  ports:
  - name: admin
    port: 9090
    targetPort: admin
---
# Source: regiond/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: regiond
  namespace: "regiond"
  labels:
    app.kubernetes.io/name: regiond
    app.kubernetes.io/instance: "regiond"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: regiond
      app.kubernetes.io/instance: "regiond"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: regiond
        app.kubernetes.io/name: regiond
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: regiond
      # The variables of a Service named regiond would share the prefix of the daemon's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: regiond
        image: "regiond:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - serve
        - --kubernetes
        - --abandon-after=10m
        - --admin-listen=0.0.0.0:9090
        - --audit-interval=15m
        - --creations-per-minute=60
        - --listen=0.0.0.0:8080
        - --log-format=json
        - --log-level=info
        - --max-stale=1h
        - --namespace=regiond
        - --refresh-interval=60s
        - --token-review-audience=regiond
        ports:
        - name: api
          containerPort: 8080
        - name: admin
          containerPort: 9090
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
            sleep: {seconds: 5}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 64Mi
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: regiond
            app.kubernetes.io/instance: "regiond"
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: regiond
            app.kubernetes.io/instance: "regiond"
