"""Regions and their Secret."""

from .client import Json
from .labs import OpenStack
from .signing import Signer

REGION = "bench"
SECRET = "account"
GPUS = [("a100", "nvidia", "80Gi"), ("h100", "nvidia", "80Gi"), ("mi300x", "amd", "192Gi")]


def region(endpoint: str, signer: Signer | None = None, name: str = REGION) -> Json:
    descriptors = [
        {
            "property": "pci_passthrough:alias",
            "expression": rf"^{model}:(\d+)$",
            "vendor": vendor,
            "model": model.upper(),
            "memory": memory,
        }
        for model, vendor, memory in GPUS
    ]
    openstack = {
        "endpoint": endpoint,
        "serviceAccountSecret": {"name": SECRET},
        "compute": {"gpuDescriptors": descriptors},
    }
    trust = {"image": {"signingKeys": [signer.public_key]}} if signer else {}
    return {
        "apiVersion": "region.unikorn-cloud.org/v1alpha1",
        "kind": "Region",
        "metadata": {"name": name},
        "spec": {"provider": "openstack", "openstack": openstack | trust},
    }


def secret(lab: OpenStack, password: str | None = None) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": SECRET},
        "stringData": {
            "domain-id": lab["DOMAIN_ID"],
            "project-id": lab["PROJECT_ID"],
            "user-id": lab["USER_ID"],
            "password": password or lab["PASSWORD"],
        },
    }
