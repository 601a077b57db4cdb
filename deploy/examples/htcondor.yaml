# Apply this in a team's namespace. docs/htcondor.md has every field.
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: HTCondor
metadata:
  name: batch
spec:
  size: 3    # the manager and two workers
  interactive: true
  execute:
    flavor: 64c-512g-8xnvidia-h100-80gb-hbm3    # from `regiond flavors`
