"""Regions, Peers, Hubs and their Secrets."""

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
    return resource("Region", name, {"provider": "openstack", "openstack": openstack | trust})


def cluster_region(endpoint: str) -> list[Json]:
    section = {"apiEndpoint": endpoint, "kubeConfigSecret": {"name": REGION}}
    spec = {"provider": "kubernetes", "kubernetes": section}
    return [resource("Region", REGION, spec), secret_of(REGION, {"token": "unchecked"})]


def peer(name: str, endpoint: str, token: str) -> list[Json]:
    spec = {"endpoint": endpoint, "tokenSecret": {"name": name}}
    return [resource("Peer", name, spec), secret_of(name, {"token": token})]


def pulled_peer(name: str, token: str) -> list[Json]:
    spec = {"syncMode": "Pull", "tokenSecret": {"name": name}}
    return [resource("Peer", name, spec), secret_of(name, {"token": token})]


def hub(name: str, endpoint: str, token: str) -> list[Json]:
    spec = {"endpoint": endpoint, "tokenSecret": {"name": name}}
    return [resource("Hub", name, spec), secret_of(name, {"token": token})]


def secret(lab: OpenStack, password: str | None = None) -> Json:
    account = {
        "domain-id": lab["DOMAIN_ID"],
        "project-id": lab["PROJECT_ID"],
        "user-id": lab["USER_ID"],
        "password": password or lab["PASSWORD"],
    }
    return secret_of(SECRET, account)


def resource(kind: str, name: str, spec: Json) -> Json:
    version = "region.unikorn-cloud.org/v1alpha1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def secret_of(name: str, data: dict[str, str]) -> Json:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
