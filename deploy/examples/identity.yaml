# A project for one cluster. Its credential appears in the Secret training-cloud.
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: Identity
metadata:
  name: training
spec:
  region: uk-north
  secretName: training-cloud
  tags:
  - {name: team, value: ml}
  # Optional. Whatever reads the Secret has the grace period to pick up each new credential.
  rotation:
    interval: 30d
    gracePeriod: 7d
