# Install one release per namespace. docs/install.md walks through these values.

image:
  # No image is published: build deploy/image/Dockerfile and push it where your nodes can pull it.
  repository: regiond
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:…; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Every replica serves reads and writes. One at a time does the background work.
replicas: 2

# As host:port. The container's ports follow these.
listen:
  api: 0.0.0.0:8080
  # /healthz, /readyz and /metrics, with no authentication and no TLS.
  admin: 0.0.0.0:9090

# Regions to create. Each `spec` is passed on as it is; docs/region.md has its fields.
regions: []
#- name: uk-north
#  displayName: uk-north-1
#  description: Leeds
#  spec:
#    provider: openstack
#    openstack:
#      endpoint: https://keystone.example:5000
#      serviceAccountSecret: {name: uk-north}

# Organizations to create; docs/organizations.md has the fields of `spec`. Their namespaces must
# exist. In each, the daemon gets the right to read and write Secrets by name.
organizations: []
#- name: acme
#  spec:
#    namespaces: [acme-training]
#    limits: {identities: 10, gpus: 16}

claims:
  # Watch the whole cluster for IdentityClaims.
  enabled: true
  # Whoever has the built-in role edit or admin in a namespace may write claims there, and view may read them.
  aggregateRoles: true

clusterAPI:
  # List Cluster API's objects in the whole cluster, so that a credential lasts as long as they need it.
  enabled: true

htcondor:
  # Run the HTCondor pools that teams declare. The daemon can then list all pods and StatefulSets,
  # and make a pool's objects in the namespaces of `organizations`.
  enabled: false
  # Whoever has the built-in role edit or admin in a namespace may write pools there, and view may read them.
  aggregateRoles: true

# Other namespaces in which Regions may name Secrets. They must exist. The daemon can read every
# Secret in them, and whoever can write a Region can have one sent to a server of their choice.
secretNamespaces: []

# At least one of tokenReview, oidc and tokenFile must be on.
auth:
  # Accepts this cluster's tokens, if they were made for this audience.
  tokenReview:
    enabled: true
    audience: regiond
  oidc:
    # The issuer's URL turns OIDC on, and then the audience is required.
    issuer: ""
    audience: ""
    # Empty leaves the daemon's defaults. User names get the prefix "oidc:".
    usernameClaim: ""
    groupsClaim: ""
    # For an issuer under a private CA: an existing ConfigMap, and the key that holds the PEM.
    ca:
      configMapName: ""
      key: ca.crt
  # An existing Secret of static tokens, one a line: token,user,uid,"group1,group2"
  tokenFile:
    secretName: ""
    key: tokens.csv
  # Whether the groups regiond:viewer, regiond:provisioner and regiond:admin have their roles, in the
  # token file and in this cluster. An OIDC issuer's groups always need a binding.
  defaultGroups: true
  # Who has which role and organizations; a change needs no restart.
  bindings: []
  #- users: [system:serviceaccount:capi:manager]   # any of users, groups and claims matches
  #  groups: [platform]
  #  claims: {department: ml}
  #  role: provisioner                             # viewer, provisioner or admin
  #  organizations: [acme]
  #  organizationsClaim: orgs
  #  proxyRegions: [edge]                          # whose cluster proxy they may use, or "*"
  #- users: [system:serviceaccount:regiond:hub]
  #  peer: true                                    # a hub, which has no role

# The API port serves TLS. regiond issues and renews its own certificate, and clients find the CA
# in the ConfigMap regiond-ca.
tls:
  # Turn this off only where a service mesh encrypts the traffic.
  enabled: true
  # DNS names and addresses for the certificate, beside the Service's, the Ingress's and localhost.
  names: []
  # Other namespaces whose pods mount the CA, as the ConfigMap regiond-ca-NAMESPACE. They must exist.
  caNamespaces: []
  # An existing kubernetes.io/tls Secret to serve instead. A renewal needs no restart.
  secretName: ""

cors:
  # Origins whose pages may call the API, such as https://console.example
  origins: []

# The networks of proxies, such as the Ingress controller's, whose X-Forwarded-For is believed.
trustedProxies: []

# Names for the Services that clusters export; see docs/services.md.
dns:
  # With a domain, regiond serves a zone file, and writes DNSEndpoints if external-dns's CRD is there.
  domain: ""
  # A label before "svc" in each name, as Kubernetes Federation had.
  federation: ""
  # The servers that the zone file names.
  nameservers: []

tracing:
  # The URL of an OTLP collector.
  otlpEndpoint: ""

# How hubs and sites name this installation. Defaults to regiond- and the start of its ID.
installationName: ""
# Only to take over from an installation whose ConfigMap regiond-installation was lost.
installationId: ""

# How often each cloud is read.
refreshInterval: 60s
# How long the last good listings are served while a cloud is down.
maxStale: 1h
# How long a change in a region's health must hold before it is published.
healthThreshold: 30s
# When a half-made identity that nobody retries is rolled back.
abandonAfter: 10m
# How often the identities are compared with each cloud.
auditInterval: 15m
# How often each identity's servers are read, and how long their usage is kept.
usageInterval: 5m
usageRetention: 400d
# For each caller, on each replica.
creationsPerMinute: 60

log:
  # error, warn, info, debug or trace
  level: info
  # json or text
  format: json

# Further flags, each as --flag=value.
extraArgs: []

# Environment variables of the container, such as HTTPS_PROXY and NO_PROXY.
env: []

serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  # Defaults to the port of listen.api.
  port: null
  annotations: {}

ingress:
  enabled: false
  className: ""
  # Required when enabled.
  host: ""
  # Turn this off only where TLS ends in front of the Ingress.
  tls: true
  # Empty leaves the controller's default certificate.
  tlsSecretName: ""
  # ingress-nginx is told that the backend speaks HTTPS. Tell any other controller here.
  annotations: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. An empty list admits nobody.
  # By default: every pod of the cluster, and nothing outside it.
  apiFrom:
  - namespaceSelector: {}
  adminFrom:
  - namespaceSelector: {}
  # Egress rules; empty leaves egress open. The daemon calls DNS, the Kubernetes API, each cloud,
  # the OIDC issuer and the OTLP collector.
  egress: []

# These two need the Prometheus Operator's CRDs. `labels` are for its selectors.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# How long a stopping pod goes on serving, while it is taken out of the Service. The grace period
# is this, plus the daemon's 25 s drain, plus 5 s.
preStopSeconds: 5

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

# These meet the restricted pod security profile. Where the platform assigns IDs, set them to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes and zones, where it can.
topologySpreadConstraints: []
