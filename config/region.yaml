# One cloud. Set the endpoint, fill in secret.yaml, and describe your GPUs. Lines that start with
# "#" and no space are options; docs/region.md has them all.
apiVersion: region.unikorn-cloud.org/v1alpha1
kind: Region
metadata:
  # The region's ID in the API.
  name: uk-north
  labels:
    unikorn-cloud.org/name: uk-north-1
  annotations:
    unikorn-cloud.org/description: Leeds
spec:
  provider: openstack
  openstack:
    # Keystone, with or without /v3.
    endpoint: https://keystone.example:5000
    serviceAccountSecret:
      name: uk-north
    # Needed if Keystone's catalog has several regions.
    #regionName: RegionOne
    # The endpoints that regiond calls, and those that clusters are told to call.
    #interface: internal
    #workloadInterface: public

    identity:
      # By default: member, and load-balancer_member where it can be granted.
      #clusterRoles: [member, load-balancer_member]
      # Nova's default quotas are too small for most GPU flavors; `regiond check` names those.
      # These need a policy override; see docs/cloud.md.
      #quotas:
      #  defaults: {instances: 10, cores: 256, ram: 1048576}
      #  ceiling: {instances: 50, cores: 2048, ram: 8388608}

    compute:
      # `openstack flavor list --long` shows the extra specs that these read.
      gpuDescriptors:
      - property: pci_passthrough:alias
        expression: '^a100:(\d+)$'
        vendor: nvidia
        model: A100
        memory: 80Gi
      - property: resources:VGPU
        expression: '^(\d+)$'
      # What each PCI alias is in Placement, for capacity; see docs/capacity.md.
      #pciAliases: [{name: a100, resourceClass: CUSTOM_PCI_10DE_20B5}]
      # What kubeadm needs.
      minCpus: 2
      minMemory: 2Gi
      excludeSwap: true
      #flavorExtraSpecsExclude: ["resources:CUSTOM_BAREMETAL"]
      # A bare-metal flavor does not say what is in the machine, so say it here.
      #flavors:
      #  metadata:
      #  - id: "0c6e4d2a"
      #    baremetal: true
      #    gpu: {vendor: nvidia, model: H100, physicalCount: 8, logicalCount: 8, memory: 80Gi}

    image:
      # Only images that name their Kubernetes version.
      propertiesInclude: [k8s]
      # Until a key is given, no signature is checked. Make your own: docs/signatures.md.
      #requiredSignature: content
      #signingKeys:
      #- |
      #  -----BEGIN PUBLIC KEY-----
      #  MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEnTltMwUSlii0WzA5l8YaB8SwXF2dwlQI
      #  9BBF7vogSORLzoPLVyBULYhYF4IM8GJwO7vJG0b9PhZLbUCwqQthGp4RmAUf7wGr
      #  3BfZAJYsHrx4T30xj2kbmE9od2zPxPA0
      #  -----END PUBLIC KEY-----

    network:
      # Where there are several external networks, identities get the first that is selected.
      #externalNetworks:
      #  selector:
      #    tags: [kubernetes]
