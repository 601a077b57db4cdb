# A team applies this in a namespace that its Organization lists.
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: IdentityClaim
metadata:
  name: training
spec:
  region: demo
  secretName: training-cloud
  quotas: {gpus: 8}
  rotation: {interval: 30d}
  reclaimPolicy: Delete
