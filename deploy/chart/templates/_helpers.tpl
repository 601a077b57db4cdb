{{/* Names are fixed, since a namespace holds one release; Helm then refuses a second. */}}
{{- define "regiond.selector" -}}
app.kubernetes.io/name: regiond
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "regiond.labels" -}}
{{ include "regiond.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{/* The port of a host:port. */}}
{{- define "regiond.port" -}}
{{ splitList ":" . | last }}
{{- end }}

{{- define "regiond.servicePort" -}}
{{ .Values.service.port | default (include "regiond.port" .Values.listen.api) }}
{{- end }}

{{- define "regiond.image" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}{{ $image.repository }}@{{ $image.digest }}
{{- else }}{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* Not empty if regiond issues its own certificate. */}}
{{- define "regiond.issues" -}}
{{ if and .Values.tls.enabled (not .Values.tls.secretName) }}true{{ end }}
{{- end }}

{{/* localhost is for kubectl port-forward. */}}
{{- define "regiond.tlsNames" -}}
{{- $service := printf "regiond.%s" .Release.Namespace }}
{{- $names := list (print $service ".svc") (print $service ".svc.cluster.local") $service "regiond" "localhost" "127.0.0.1" }}
{{- if .Values.ingress.enabled }}{{ $names = append $names .Values.ingress.host }}{{ end }}
{{- concat $names (.Values.tls.names | default list) | uniq | join "," }}
{{- end }}

{{/* Rules that span several values, with better messages than a schema gives. */}}
{{- define "regiond.check" -}}
{{- $auth := .Values.auth }}
{{- if not (or $auth.tokenReview.enabled $auth.oidc.issuer $auth.tokenFile.secretName) }}
{{- fail "nobody could log in: set auth.tokenReview.enabled, auth.oidc.issuer or auth.tokenFile.secretName" }}
{{- end }}
{{- if ne (empty $auth.oidc.issuer) (empty $auth.oidc.audience) }}
{{- fail "auth.oidc.issuer and auth.oidc.audience go together" }}
{{- end }}
{{- if and (not $auth.oidc.issuer) (or $auth.oidc.ca.configMapName $auth.oidc.usernameClaim $auth.oidc.groupsClaim) }}
{{- fail "the other values of auth.oidc need auth.oidc.issuer" }}
{{- end }}
{{- if and .Values.tls.secretName (not .Values.tls.enabled) }}
{{- fail "tls.secretName needs tls.enabled" }}
{{- end }}
{{- if and (or .Values.tls.names .Values.tls.caNamespaces) (not (include "regiond.issues" .)) }}
{{- fail "tls.names and tls.caNamespaces are for regiond's own certificate: they need tls.enabled and no tls.secretName" }}
{{- end }}
{{- if and (or .Values.dns.federation .Values.dns.nameservers) (not .Values.dns.domain) }}
{{- fail "the other values of dns need dns.domain" }}
{{- end }}
{{- if and .Values.ingress.tlsSecretName (not .Values.ingress.tls) }}
{{- fail "ingress.tlsSecretName needs ingress.tls" }}
{{- end }}
{{- if eq (include "regiond.port" .Values.listen.api) (include "regiond.port" .Values.listen.admin) }}
{{- fail "listen.api and listen.admin need different ports" }}
{{- end }}
{{- end }}

{{- define "regiond.args" -}}
{{- $v := .Values }}
{{- $oidc := $v.auth.oidc }}
{{- $flags := dict
  "namespace" .Release.Namespace
  "listen" $v.listen.api
  "admin-listen" $v.listen.admin
  "secret-namespaces" (without ($v.secretNamespaces | default list) .Release.Namespace | join ",")
  "token-review-audience" (and $v.auth.tokenReview.enabled $v.auth.tokenReview.audience)
  "token-file" (and $v.auth.tokenFile.secretName "/etc/regiond/tokens/tokens.csv")
  "oidc-issuer" $oidc.issuer
  "oidc-audience" $oidc.audience
  "oidc-ca-file" (and $oidc.ca.configMapName "/etc/regiond/oidc/ca.crt")
  "oidc-username-claim" $oidc.usernameClaim
  "oidc-groups-claim" $oidc.groupsClaim
  "bindings" (and (or $v.auth.bindings (not $v.auth.defaultGroups)) "/etc/regiond/bindings/bindings.yaml")
  "tls-cert" (and $v.tls.secretName "/etc/regiond/tls/tls.crt")
  "tls-key" (and $v.tls.secretName "/etc/regiond/tls/tls.key")
  "tls-names" (and (include "regiond.issues" .) (include "regiond.tlsNames" .))
  "tls-ca-namespaces" (without ($v.tls.caNamespaces | default list) .Release.Namespace | join ",")
  "cors-origins" (join "," $v.cors.origins)
  "trusted-proxies" (join "," $v.trustedProxies)
  "dns-domain" $v.dns.domain
  "dns-federation" $v.dns.federation
  "dns-nameservers" (join "," $v.dns.nameservers)
  "otlp-endpoint" $v.tracing.otlpEndpoint
  "installation-name" $v.installationName
  "installation-id" $v.installationId
  "refresh-interval" $v.refreshInterval
  "max-stale" $v.maxStale
  "health-threshold" $v.healthThreshold
  "abandon-after" $v.abandonAfter
  "audit-interval" $v.auditInterval
  "usage-interval" $v.usageInterval
  "usage-retention" $v.usageRetention
  "creations-per-minute" (int64 $v.creationsPerMinute)
  "log-level" $v.log.level
  "log-format" $v.log.format
}}
{{- $args := list "serve" "--kubernetes" }}
{{- if not $v.claims.enabled }}{{ $args = append $args "--no-claims" }}{{ end }}
{{- if not $v.clusterAPI.enabled }}{{ $args = append $args "--no-cluster-api" }}{{ end }}
{{- if $v.htcondor.enabled }}{{ $args = append $args "--htcondor" }}{{ end }}
{{- range $flag, $value := $flags }}
{{- if $value }}{{ $args = append $args (printf "--%s=%v" $flag $value) }}{{ end }}
{{- end }}
{{- concat $args ($v.extraArgs | default list) | toYaml }}
{{- end }}

{{/* Each is mounted whole at /etc/regiond/NAME: with subPath, a file would never be updated. */}}
{{- define "regiond.volumes" -}}
{{- $auth := .Values.auth }}
{{- if or $auth.bindings (not $auth.defaultGroups) }}
- name: bindings
  configMap: {name: regiond-bindings}
{{- end }}
{{- with $auth.tokenFile.secretName }}
- name: tokens
  secret:
    secretName: {{ quote . }}
    # Otherwise the kubelet keeps the file after its Secret is deleted.
    optional: true
    items: [{key: {{ quote $auth.tokenFile.key }}, path: tokens.csv}]
{{- end }}
{{- with $auth.oidc.ca.configMapName }}
- name: oidc
  configMap:
    name: {{ quote . }}
    items: [{key: {{ quote $auth.oidc.ca.key }}, path: ca.crt}]
{{- end }}
{{- with .Values.tls.secretName }}
- name: tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end }}
