# An operator applies this in regiond's namespace, or puts it in the --config folder.
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: Organization
metadata:
  name: acme
spec:
  namespaces: [acme-training]
  limits:
    identities: 10
    gpus: {H100: 16}
