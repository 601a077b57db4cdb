# promtool test rules deploy/alerts.test.yaml
rule_files: [chart/files/alerts.yaml]
tests:
- name: One replica is enough, and none is not
  interval: 1m
  input_series:
  - series: up{job="regiond", pod="a"}
    values: 0x30
  - series: up{job="regiond", pod="b"}
    values: 1x15 0x14
  alert_rule_test:
  - {eval_time: 15m, alertname: RegiondDown}
  - {eval_time: 18m, alertname: RegiondDown}
  - eval_time: 25m
    alertname: RegiondDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of regiond can be scraped.

- name: A handover is quiet, and a vacancy is not
  interval: 1m
  input_series:
  - series: regiond_leader{job="regiond", pod="a"}
    values: 1x5 0x34
  - series: regiond_leader{job="regiond", pod="b"}
    values: 0x7 1x12 0x19
  alert_rule_test:
  - {eval_time: 7m, alertname: RegiondNoLeader}
  - {eval_time: 20m, alertname: RegiondNoLeader}
  - eval_time: 30m
    alertname: RegiondNoLeader
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: No replica holds the Lease, so background work has stopped.

- name: One replica without the store is enough
  interval: 1m
  input_series:
  - series: regiond_store_up{job="regiond", pod="a"}
    values: 1x30
  - series: regiond_store_up{job="regiond", pod="b"}
    values: 1x10 0x19
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondStoreDown}
  - {eval_time: 13m, alertname: RegiondStoreDown}
  - eval_time: 20m
    alertname: RegiondStoreDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: A replica cannot read the identities.

- name: A store that came back older
  interval: 1m
  input_series:
  - series: regiond_store_lost_writes{job="regiond"}
    values: 0x10 1x10
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondStoreLostWrites}
  - eval_time: 12m
    alertname: RegiondStoreLostWrites
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The store has lost writes, so it may not know every identity.

- name: Callers' mistakes are not server errors
  interval: 1m
  input_series:
  - series: regiond_api_requests_total{job="regiond", code="404"}
    values: 0+100x60
  - series: regiond_api_requests_total{job="regiond", code="503"}
    values: 0+1x20 40+20x39
  alert_rule_test:
  - {eval_time: 20m, alertname: RegiondApiErrors}
  - eval_time: 45m
    alertname: RegiondApiErrors
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: More than 5% of API requests fail.

- name: A refusal is not an outage
  interval: 1m
  input_series:
  - series: regiond_cloud_calls_total{job="regiond", service="compute", outcome="success"}
    values: 0+10x40
  - series: regiond_cloud_calls_total{job="regiond", service="compute", outcome="timeout"}
    values: 0+10x40
  - series: regiond_cloud_calls_total{job="regiond", service="identity", outcome="refused"}
    values: 0+10x40
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondCloudCallsFailing}
  - eval_time: 30m
    alertname: RegiondCloudCallsFailing
    exp_alerts:
    - exp_labels: {severity: warning, service: compute}
      exp_annotations:
        summary: More than 20% of calls to compute fail.

- name: A refresh that keeps failing on one replica
  interval: 1m
  input_series:
  - series: regiond_region_available{job="regiond", region="bad", pod="a"}
    values: 0x30
  - series: regiond_region_available{job="regiond", region="bad", pod="b"}
    values: 1x30
  - series: regiond_region_available{job="regiond", region="good", pod="a"}
    values: 1x30
  alert_rule_test:
  - {eval_time: 5m, alertname: RegiondRegionUnavailable}
  - eval_time: 15m
    alertname: RegiondRegionUnavailable
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad cannot be refreshed.

- name: A replica with no usable snapshot
  interval: 1m
  input_series:
  - series: regiond_region_serving{job="regiond", region="bad", pod="a"}
    values: 0x30
  - series: regiond_region_serving{job="regiond", region="bad", pod="b"}
    values: 1x30
  - series: regiond_region_serving{job="regiond", region="good", pod="a"}
    values: 1x30
  alert_rule_test:
  - {eval_time: 3m, alertname: RegiondRegionNotServing}
  - eval_time: 10m
    alertname: RegiondRegionNotServing
    exp_alerts:
    - exp_labels: {severity: critical, region: bad}
      exp_annotations:
        summary: Listings of region bad answer 503.

- name: An empty list of flavors
  interval: 1m
  input_series:
  - series: regiond_flavors_advertised{job="regiond", region="bad"}
    values: 0x30
  - series: regiond_flavors_advertised{job="regiond", region="good"}
    values: 3x30
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondNoFlavors}
  - eval_time: 20m
    alertname: RegiondNoFlavors
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad advertises no flavor.

- name: An empty list of images
  interval: 1m
  input_series:
  - series: regiond_images_advertised{job="regiond", region="bad"}
    values: 0x30
  - series: regiond_images_advertised{job="regiond", region="good"}
    values: 3x30
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondNoImages}
  - eval_time: 20m
    alertname: RegiondNoImages
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad advertises no image.

- name: A bad signature, unlike a missing one
  interval: 1m
  input_series:
  - series: regiond_images_excluded{job="regiond", region="bad", reason="invalid_signature"}
    values: 1x30
  - series: regiond_images_excluded{job="regiond", region="good", reason="unsigned"}
    values: 4x30
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondInvalidImageSignature}
  - eval_time: 20m
    alertname: RegiondInvalidImageSignature
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad has images whose signature is wrong or was removed.

- name: An advertised image loses its signature
  interval: 1m
  input_series:
  - series: regiond_images_signature_lost{job="regiond", region="bad"}
    values: 0x4 1x25
  - series: regiond_images_signature_lost{job="regiond", region="good"}
    values: 0x30
  alert_rule_test:
  - {eval_time: 15m, alertname: RegiondInvalidImageSignature}
  - eval_time: 25m
    alertname: RegiondInvalidImageSignature
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad has images whose signature is wrong or was removed.

- name: Repeated failures, unlike refusals or a single failure
  interval: 1m
  input_series:
  - series: regiond_identity_changes_total{job="regiond", action="create", outcome="failure"}
    values: 0x10 1+1x19
  - series: regiond_identity_changes_total{job="regiond", action="delete", outcome="refused"}
    values: 0+5x30
  - series: regiond_identity_changes_total{job="regiond", action="rotate", outcome="failure"}
    values: 0x20 1x9
  alert_rule_test:
  - {eval_time: 10m, alertname: RegiondIdentityChangesFailing}
  - eval_time: 30m
    alertname: RegiondIdentityChangesFailing
    exp_alerts:
    - exp_labels: {severity: warning, action: create}
      exp_annotations:
        summary: The identity action create keeps failing.

- name: A deletion that never ends
  interval: 1m
  input_series:
  - series: regiond_identities{job="regiond", region="bad", state="deprovisioning"}
    values: 1x90
  - series: regiond_identities{job="regiond", region="good", state="deprovisioning"}
    values: 1x30 0x59
  - series: regiond_identities{job="regiond", region="good", state="provisioned"}
    values: 9x90
  alert_rule_test:
  - {eval_time: 50m, alertname: RegiondIdentitiesStuck}
  - eval_time: 70m
    alertname: RegiondIdentitiesStuck
    exp_alerts:
    - exp_labels: {severity: warning, region: bad, state: deprovisioning}
      exp_annotations:
        summary: Region bad has had identities in the state deprovisioning for an hour.

- name: Two replicas report damage once
  interval: 1m
  input_series:
  - series: regiond_identities_damaged{job="regiond", region="bad", pod="a"}
    values: 1x20
  - series: regiond_identities_damaged{job="regiond", region="bad", pod="b"}
    values: 1x20
  - series: regiond_identities_damaged{job="regiond", region="good", pod="a"}
    values: 0x20
  alert_rule_test:
  - {eval_time: 3m, alertname: RegiondIdentitiesDamaged}
  - eval_time: 10m
    alertname: RegiondIdentitiesDamaged
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad has identities that were changed in the cloud.

- name: The last day of an identity
  interval: 1m
  input_series:
  - series: regiond_identity_next_expiry_timestamp_seconds{job="regiond", region="bad"}
    values: 88200x60
  - series: regiond_identity_next_expiry_timestamp_seconds{job="regiond", region="good"}
    values: 900000x60
  alert_rule_test:
  - {eval_time: 29m, alertname: RegiondIdentityExpiring}
  - eval_time: 32m
    alertname: RegiondIdentityExpiring
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: An identity in region bad expires within a day, with its servers.

- name: The last day of a credential
  interval: 1m
  input_series:
  - series: regiond_credential_next_expiry_timestamp_seconds{job="regiond", region="bad"}
    values: 88200x60
  - series: regiond_credential_next_expiry_timestamp_seconds{job="regiond", region="good"}
    values: 900000x60
  alert_rule_test:
  - {eval_time: 30m, alertname: RegiondCredentialExpiring}
  - eval_time: 50m
    alertname: RegiondCredentialExpiring
    exp_alerts:
    - exp_labels: {severity: info, region: bad}
      exp_annotations:
        summary: A credential in region bad expires within a day.

- name: Orphans that outlast the next audit
  interval: 1m
  input_series:
  - series: regiond_orphans{job="regiond", region="bad"}
    values: 1x45
  - series: regiond_orphans{job="regiond", region="good"}
    values: 1x15 0x29
  alert_rule_test:
  - {eval_time: 20m, alertname: RegiondOrphans}
  - eval_time: 40m
    alertname: RegiondOrphans
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad has projects or users of ours with no identity.

- name: Audits that stop, unless the region is down, a cluster or a peer's
  interval: 1m
  input_series:
  - series: regiond_region_available{job="regiond", region="bad"}
    values: 1x140
  - series: regiond_audit_timestamp_seconds{job="regiond", region="bad"}
    values: 0x140
  - series: regiond_region_available{job="regiond", region="good"}
    values: 1x140
  - series: regiond_audit_timestamp_seconds{job="regiond", region="good"}
    values: 0+60x140
  - series: regiond_region_available{job="regiond", region="down"}
    values: 0x140
  - series: regiond_region_available{job="regiond", region="cluster"}
    values: 1x140
  - series: regiond_region_available{job="regiond", region="leeds.demo"}
    values: 1x140
  - series: regiond_identities_damaged{job="regiond", region="bad"}
    values: 0x140
  - series: regiond_identities_damaged{job="regiond", region="good"}
    values: 0x140
  - series: regiond_identities_damaged{job="regiond", region="down"}
    values: 0x140
  alert_rule_test:
  - {eval_time: 110m, alertname: RegiondAuditStale}
  - eval_time: 130m
    alertname: RegiondAuditStale
    exp_alerts:
    - exp_labels: {severity: warning, region: bad}
      exp_annotations:
        summary: Region bad is reachable but is not being audited.

- name: A site's outage is one alert, and hides no other region's
  interval: 1m
  input_series:
  - series: regiond_peer_state{job="regiond", peer="leeds", condition="peering", state="error", pod="a"}
    values: 1x30
  - series: regiond_peer_state{job="regiond", peer="leeds", condition="peering", state="error", pod="b"}
    values: 1x30
  - series: regiond_peer_state{job="regiond", peer="leeds", condition="authentication", state="error", pod="a"}
    values: 1x30
  - series: regiond_peer_state{job="regiond", peer="york", condition="peering", state="error", pod="a"}
    values: 0x10 1x2 0x17
  - series: regiond_region_available{job="regiond", region="leeds.demo"}
    values: 0x30
  - series: regiond_region_available{job="regiond", region="leeds.eu.west"}
    values: 0x30
  - series: regiond_region_available{job="regiond", region="leeds"}
    values: 0x30
  - series: regiond_region_available{job="regiond", region="york.demo"}
    values: 0x30
  alert_rule_test:
  - {eval_time: 5m, alertname: RegiondPeerFailing}
  - eval_time: 12m
    alertname: RegiondPeerFailing
    exp_alerts:
    - exp_labels: {severity: critical, peer: leeds}
      exp_annotations:
        summary: Peer leeds is not valid, or its site gives no usable answer.
  - eval_time: 28m
    alertname: RegiondRegionUnavailable
    exp_alerts:
    - exp_labels: {severity: warning, region: leeds}
      exp_annotations:
        summary: Region leeds cannot be refreshed.
    - exp_labels: {severity: warning, region: york.demo}
      exp_annotations:
        summary: Region york.demo cannot be refreshed.

- name: A refusal that lasts, unlike a token's rotation
  interval: 1m
  input_series:
  - series: regiond_peer_state{job="regiond", peer="bad", condition="peering", state="denied"}
    values: 1x30
  - series: regiond_peer_state{job="regiond", peer="good", condition="peering", state="denied"}
    values: 0x10 1x5 0x14
  alert_rule_test:
  - {eval_time: 5m, alertname: RegiondPeerDenied}
  - eval_time: 15m
    alertname: RegiondPeerDenied
    exp_alerts:
    - exp_labels: {severity: warning, peer: bad}
      exp_annotations:
        summary: Peering with bad is denied, so its regions are not served.

- name: A removal that waits, unlike a Peer that is switched off
  interval: 1m
  input_series:
  - series: regiond_peer_deleting{job="regiond", peer="held"}
    values: 1x90
  - series: regiond_peer_deleting{job="regiond", peer="unused"}
    values: 0x90
  alert_rule_test:
  - {eval_time: 50m, alertname: RegiondPeerRemovalStuck}
  - eval_time: 70m
    alertname: RegiondPeerRemovalStuck
    exp_alerts:
    - exp_labels: {severity: warning, peer: held}
      exp_annotations:
        summary: The removal of peer held has waited for an hour.

- name: GPUs beyond a quota, unlike a resize that passes
  interval: 1m
  input_series:
  - series: regiond_identities_over_gpu_quota{job="regiond", region="over"}
    values: 1x90
  - series: regiond_identities_over_gpu_quota{job="regiond", region="brief"}
    values: 1x5 0x84
  alert_rule_test:
  - {eval_time: 4m, alertname: RegiondGpuQuotaExceeded}
  - eval_time: 70m
    alertname: RegiondGpuQuotaExceeded
    exp_alerts:
    - exp_labels: {severity: warning, region: over}
      exp_annotations:
        summary: Region over has identities that hold more GPUs than their quota.

- name: An organization above its limit, unlike one at it
  interval: 1m
  input_series:
  - series: regiond_organization_gpus_in_use{job="regiond", organization="over", model="all"}
    values: 9x90
  - series: regiond_organization_gpus_limit{job="regiond", organization="over", model="all"}
    values: 8x90
  - series: regiond_organization_gpus_in_use{job="regiond", organization="full", model="all"}
    values: 8x90
  - series: regiond_organization_gpus_limit{job="regiond", organization="full", model="all"}
    values: 8x90
  alert_rule_test:
  - {eval_time: 4m, alertname: RegiondOrganizationOverLimit}
  - eval_time: 70m
    alertname: RegiondOrganizationOverLimit
    exp_alerts:
    - exp_labels: {severity: warning, organization: over, model: all}
      exp_annotations:
        summary: Organization over holds more GPUs than its limit.

- name: An Organization that is not valid
  interval: 1m
  input_series:
  - series: regiond_organization_valid{job="regiond", organization="bad"}
    values: 0x90
  - series: regiond_organization_valid{job="regiond", organization="good"}
    values: 1x90
  alert_rule_test:
  - {eval_time: 4m, alertname: RegiondOrganizationInvalid}
  - eval_time: 70m
    alertname: RegiondOrganizationInvalid
    exp_alerts:
    - exp_labels: {severity: warning, organization: bad}
      exp_annotations:
        summary: Organization bad is not valid, so it gets no new identities.

- name: Usage that stays unread, unlike a short outage
  interval: 1m
  input_series:
  - series: regiond_identities_unmetered{job="regiond", region="blind"}
    values: 2x90
  - series: regiond_identities_unmetered{job="regiond", region="brief"}
    values: 2x30 0x59
  alert_rule_test:
  - {eval_time: 4m, alertname: RegiondUsageUnread}
  - eval_time: 70m
    alertname: RegiondUsageUnread
    exp_alerts:
    - exp_labels: {severity: warning, region: blind}
      exp_annotations:
        summary: Region blind has identities whose usage cannot be read.
