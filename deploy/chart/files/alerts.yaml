# Prometheus rules; docs/alerts.md explains each. Every replica exports the same state, so gauges
# are combined with max or min. The chart adds its namespace to each selector's job label.
groups:
- name: regiond
  rules:
  - alert: RegiondDown
    expr: absent(up{job="regiond"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of regiond can be scraped.
  - alert: RegiondNoLeader
    expr: max by (namespace) (regiond_leader{job="regiond"}) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica holds the Lease, so background work has stopped.
  - alert: RegiondStoreDown
    expr: min by (namespace) (regiond_store_up{job="regiond"}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: A replica cannot read the identities.
  - alert: RegiondStoreLostWrites
    expr: max by (namespace) (regiond_store_lost_writes{job="regiond"}) == 1
    labels: {severity: warning}
    annotations:
      summary: The store has lost writes, so it may not know every identity.
  - alert: RegiondApiErrors
    expr: |
      sum by (namespace) (rate(regiond_api_requests_total{job="regiond", code=~"5.."}[5m]))
        / sum by (namespace) (rate(regiond_api_requests_total{job="regiond"}[5m])) > 0.05
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than 5% of API requests fail.
  - alert: RegiondCloudCallsFailing
    expr: |
      sum by (namespace, service) (rate(regiond_cloud_calls_total{job="regiond", outcome!~"success|refused"}[10m]))
        / sum by (namespace, service) (rate(regiond_cloud_calls_total{job="regiond"}[10m])) > 0.2
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: More than 20% of calls to {{ $labels.service }} fail.
  # A peered region's ID is PEER.REGION. While its Peer fails, RegiondPeerFailing speaks for it.
  - alert: RegiondRegionUnavailable
    expr: |
      min by (namespace, region) (regiond_region_available{job="regiond"}) == 0
        unless on (namespace, region) (
          label_replace(regiond_region_available{job="regiond"}, "peer", "$1", "region", "([^.]+)[.].+")
            and on (namespace, peer) regiond_peer_state{job="regiond", condition="peering", state="error"} == 1
        )
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} cannot be refreshed.
  - alert: RegiondRegionNotServing
    expr: min by (namespace, region) (regiond_region_serving{job="regiond"}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Listings of region {{ $labels.region }} answer 503.
  - alert: RegiondNoFlavors
    expr: max by (namespace, region) (regiond_flavors_advertised{job="regiond"}) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} advertises no flavor.
  - alert: RegiondNoImages
    expr: max by (namespace, region) (regiond_images_advertised{job="regiond"}) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} advertises no image.
  - alert: RegiondInvalidImageSignature
    expr: >-
      max by (namespace, region) (regiond_images_excluded{job="regiond", reason="invalid_signature"}) > 0
      or max by (namespace, region) (regiond_images_signature_lost{job="regiond"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} has images whose signature is wrong or was removed.
  - alert: RegiondIdentityChangesFailing
    expr: sum by (namespace, action) (increase(regiond_identity_changes_total{job="regiond", outcome="failure"}[15m])) > 2
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The identity action {{ $labels.action }} keeps failing.
  - alert: RegiondIdentitiesStuck
    expr: max by (namespace, region, state) (regiond_identities{job="regiond", state!="provisioned"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} has had identities in the state {{ $labels.state }} for an hour.
  - alert: RegiondIdentitiesDamaged
    expr: max by (namespace, region) (regiond_identities_damaged{job="regiond"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} has identities that were changed in the cloud.
  - alert: RegiondIdentityExpiring
    expr: min by (namespace, region) (regiond_identity_next_expiry_timestamp_seconds{job="regiond"}) - time() < 24 * 3600
    labels: {severity: warning}
    annotations:
      summary: An identity in region {{ $labels.region }} expires within a day, with its servers.
  - alert: RegiondCredentialExpiring
    expr: min by (namespace, region) (regiond_credential_next_expiry_timestamp_seconds{job="regiond"}) - time() < 24 * 3600
    for: 15m
    labels: {severity: info}
    annotations:
      summary: A credential in region {{ $labels.region }} expires within a day.
  - alert: RegiondOrphans
    expr: max by (namespace, region) (regiond_orphans{job="regiond"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} has projects or users of ours with no identity.
  # Only our own clouds are audited, and only they have a count of damaged identities. The last
  # line also catches a region that has never been audited.
  - alert: RegiondAuditStale
    expr: |
      max by (namespace, region) (regiond_region_available{job="regiond"}) == 1
        and on (namespace, region) regiond_identities_damaged{job="regiond"}
        unless time() - max by (namespace, region) (regiond_audit_timestamp_seconds{job="regiond"}) < 3600
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} is reachable but is not being audited.
  - alert: RegiondPeerFailing
    expr: max by (namespace, peer) (regiond_peer_state{job="regiond", condition="peering", state="error"}) == 1
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: Peer {{ $labels.peer }} is not valid, or its site gives no usable answer.
  - alert: RegiondPeerDenied
    expr: max by (namespace, peer) (regiond_peer_state{job="regiond", condition="peering", state="denied"}) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Peering with {{ $labels.peer }} is denied, so its regions are not served.
  # A Peer that is switched off is disconnecting too, but is not dialed: its authentication is pending.
  - alert: RegiondPeerRemovalStuck
    expr: max by (namespace, peer) (regiond_peer_deleting{job="regiond"}) == 1
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The removal of peer {{ $labels.peer }} has waited for an hour.
  - alert: RegiondGpuQuotaExceeded
    expr: max by (namespace, region) (regiond_identities_over_gpu_quota{job="regiond"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} has identities that hold more GPUs than their quota.
  - alert: RegiondOrganizationOverLimit
    expr: |
      max by (namespace, organization, model) (regiond_organization_gpus_in_use{job="regiond"})
        > max by (namespace, organization, model) (regiond_organization_gpus_limit{job="regiond"})
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Organization {{ $labels.organization }} holds more GPUs than its limit.
  - alert: RegiondOrganizationInvalid
    expr: max by (namespace, organization) (regiond_organization_valid{job="regiond"}) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Organization {{ $labels.organization }} is not valid, so it gets no new identities.
  - alert: RegiondUsageUnread
    expr: max by (namespace, region) (regiond_identities_unmetered{job="regiond"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Region {{ $labels.region }} has identities whose usage cannot be read.
