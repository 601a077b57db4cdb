"""Fills freshly started services with a catalog, a managed domain and the GPU cloud."""

import json
import sqlite3
import sys
import urllib.error
import urllib.request
from contextlib import closing
from datetime import datetime

from .layout import FIXTURES, HOME, KNOWN, ONE, RUN, URL, WITH, regions_of, serving, started
from .settings import UNIFIED_LIMITS, hosts, new_password

KEYSTONE, GLANCE, NEUTRON, PLACEMENT = map(URL.get, ("keystone", "glance", "neutron", "placement"))
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
KEEP_PASSWORD = {"ignore_change_password_upon_first_use": True}


def call(token, method, url, body=None):
    """Return a reply's JSON, or its token if it carries one."""
    binary = isinstance(body, bytes)
    data = body if binary or body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        url,
        data,
        method=method,
        headers={
            "Content-Type": "application/octet-stream" if binary else "application/json",
            "OpenStack-API-Version": "compute 2.61, placement 1.39",
            "X-Auth-Token": token,
        },
    )
    try:
        with HTTP.open(request, timeout=60) as reply:
            return reply.headers["X-Subject-Token"] or json.loads(reply.read() or "null")
    except urllib.error.HTTPError as error:
        sys.exit(f"{method} {url}: {error.code} {error.read().decode()}")


def create(token, base, kind, **fields):
    return call(token, "POST", f"{base}/{kind}s", {kind: fields})[kind]["id"]


def execute(database, statement, *values):
    """Write what no API lets a client set."""
    with closing(sqlite3.connect(RUN / database)) as db, db:
        db.execute(statement, values)


def fixture(name):
    return json.loads((FIXTURES / name).read_text())


def log_in_admin(password):
    admin = {"name": "admin", "domain": {"id": "default"}}
    identity = {"methods": ["password"], "password": {"user": admin | {"password": password}}}
    auth = {"identity": identity, "scope": {"project": admin}}
    return call("", "POST", f"{KEYSTONE}/auth/tokens", {"auth": auth})


def exempt_admin(token):
    """Every service logs in as admin, so locking it out would stop the whole lab."""
    [admin] = call(token, "GET", f"{KEYSTONE}/users?name=admin")["users"]
    options = KEEP_PASSWORD | {"ignore_lockout_failure_attempts": True}
    call(token, "PATCH", f"{KEYSTONE}/users/{admin['id']}", {"user": {"options": options}})


def ensure(token, kind, **fields):
    """The ID of Keystone's object with these fields, and whether it had to be made."""
    for it in call(token, "GET", f"{KEYSTONE}/{kind}s")[f"{kind}s"]:
        if fields.items() <= it.items():
            return it["id"], False
    return create(token, KEYSTONE, kind, **fields), True


def seed_catalog(token):
    """Adds whatever has been started since the last time."""
    ids = {
        project: ensure(token, "service", name=project, type=KNOWN[name].kind)[0]
        for project, name in serving(ONE).items()
    }
    for region in regions_of(started()):
        _, is_new = ensure(token, "region", id=region)
        for project, name in serving(region).items():
            place = {"service_id": ids[project], "region_id": region, "url": URL[name]}
            for interface in ("public", "internal"):
                ensure(token, "endpoint", interface=interface, **place)
        if region in UNIFIED_LIMITS and is_new:
            # Without a registered limit, Nova takes that of `servers` to be 0.
            place = {"service_id": ids["nova"], "region_id": region}
            limits = [
                place | {"resource_name": name, "default_limit": amount}
                for name, amount in UNIFIED_LIMITS[region].items()
            ]
            call(token, "POST", f"{KEYSTONE}/registered_limits", {"registered_limits": limits})


def seed_service_roles(token):
    """Every service logs in as admin, and some of their calls to each other need more."""
    [admin] = call(token, "GET", f"{KEYSTONE}/users?name=admin")["users"]
    [project] = call(token, "GET", f"{KEYSTONE}/projects?name=admin")["projects"]
    [role] = call(token, "GET", f"{KEYSTONE}/roles?name=service")["roles"]
    grant = f"projects/{project['id']}/users/{admin['id']}/roles/{role['id']}"
    call(token, "PUT", f"{KEYSTONE}/{grant}")


def seed_keystone(admin_password):
    """What the workers need before they start."""
    token = log_in_admin(admin_password)
    if not (RUN / "env").exists():
        exempt_admin(token)
        seed_service_roles(token)
    seed_catalog(token)


def seed_domain(token):
    password = new_password()
    for role in ("load-balancer_member", "capacity-reader"):
        create(token, KEYSTONE, "role", name=role)
    domain = create(token, KEYSTONE, "domain", name="managed")
    project = create(token, KEYSTONE, "project", name="service", domain_id=domain)
    user = create(
        token,
        KEYSTONE,
        "user",
        name="provisioner",
        domain_id=domain,
        password=new_password(),
        options=KEEP_PASSWORD,
    )
    # A password given at creation expires at once, even beside the option that exempts it.
    call(token, "PATCH", f"{KEYSTONE}/users/{user}", {"user": {"password": password}})
    roles = {role["name"]: role["id"] for role in call(token, "GET", f"{KEYSTONE}/roles")["roles"]}
    for role in ("manager", "member", "load-balancer_member"):
        call(token, "PUT", f"{KEYSTONE}/domains/{domain}/users/{user}/roles/{roles[role]}")
    for role in ("member", "capacity-reader"):
        call(token, "PUT", f"{KEYSTONE}/projects/{project}/users/{user}/roles/{roles[role]}")
    return {"DOMAIN_ID": domain, "PROJECT_ID": project, "USER_ID": user, "PASSWORD": password}


def seed_flavors(token, nova, project):
    for flavor in fixture("flavors.json"):
        specs = flavor.pop("extra_specs")
        url = f"{nova}/flavors/{create(token, nova, 'flavor', id=flavor['name'], **flavor)}"
        call(token, "POST", f"{url}/os-extra_specs", {"extra_specs": specs})
        if not flavor.get("os-flavor-access:is_public", True):
            call(token, "POST", f"{url}/action", {"addTenantAccess": {"tenant": project}})


def seed_aggregates(token, nova):
    cloud = hosts()
    for name, metadata in cloud["aggregates"].items():
        made = call(token, "POST", f"{nova}/os-aggregates", {"aggregate": {"name": name}})
        url = f"{nova}/os-aggregates/{made['aggregate']['id']}/action"
        call(token, "POST", url, {"set_metadata": {"metadata": metadata}})
        for host in cloud["hosts"]:
            if name in host.get("aggregates", []):
                call(token, "POST", url, {"add_host": {"host": host["name"]}})


def seed_zone(home):
    """Nova lists a zone only if it holds a compute service, so record one that never runs."""
    execute(
        home / "nova.db",
        """INSERT INTO services (host, "binary", topic, report_count, disabled, deleted,
                                 forced_down, version, created_at)
           SELECT 'compute0', 'nova-compute', 'compute', 0, 0, 0, 0, version, created_at
           FROM services LIMIT 1""",
    )


def seed_images(token):
    for image in fixture("images.json"):
        # SQLite compares times as text, so paging needs SQLAlchemy's exact format.
        created = f"{datetime.fromisoformat(image.pop('created_at')):%Y-%m-%d %H:%M:%S.%f}"
        formats = {"disk_format": "raw", "container_format": "bare"}
        call(token, "POST", f"{GLANCE}/v2/images", formats | image)
        data = image["name"].encode().ljust(1024)
        call(token, "PUT", f"{GLANCE}/v2/images/{image['id']}/file", data)
        execute("glance.db", "UPDATE images SET created_at = ? WHERE id = ?", created, image["id"])


def seed_network(token):
    base = f"{NEUTRON}/v2.0"
    network = create(token, base, "network", name="public", **{"router:external": True})
    create(
        token,
        base,
        "subnet",
        network_id=network,
        ip_version=4,
        cidr="203.0.113.0/24",
        enable_dhcp=False,
    )
    # A router proxies neighbour discovery only within the address scope of its gateway.
    scope = {"address_scope": {"name": "public6", "ip_version": 6, "shared": True}}
    scope = call(token, "POST", f"{base}/address-scopes", scope)["address_scope"]["id"]
    addresses = {"prefixes": ["2001:db8::/32"], "default_prefixlen": 64, "address_scope_id": scope}
    pool = create(token, base, "subnetpool", name="public6", shared=True, **addresses)
    create(token, base, "subnet", network_id=network, ip_version=6, subnetpool_id=pool)
    return network


def seed_placement(token):
    provider = call(token, "POST", f"{PLACEMENT}/resource_providers", {"name": "metal0"})["uuid"]
    call(token, "PUT", f"{PLACEMENT}/resource_classes/CUSTOM_METAL")
    call(
        token,
        "PUT",
        f"{PLACEMENT}/resource_providers/{provider}/inventories",
        {"resource_provider_generation": 0, "inventories": {"CUSTOM_METAL": {"total": 1}}},
    )


def seed_region(admin_password, region):
    token, nova = log_in_admin(admin_password), URL[serving(region)["nova"]]
    [domain] = call(token, "GET", f"{KEYSTONE}/domains?name=managed")["domains"]
    query = f"name=service&domain_id={domain['id']}"
    [project] = call(token, "GET", f"{KEYSTONE}/projects?{query}")["projects"]
    seed_flavors(token, nova, project["id"])
    if "compute" in WITH:
        seed_aggregates(token, nova)
    else:
        seed_zone(HOME[region])


def seed(admin_password):
    """Return the values that `env` exports, without their prefix."""
    token = log_in_admin(admin_password)
    account = seed_domain(token)
    seed_images(token)
    network = seed_network(token)
    seed_placement(token)
    return account | {
        "AUTH_URL": KEYSTONE,
        "REGION": ONE,
        "ADMIN_PASSWORD": admin_password,
        "EXTERNAL_NETWORK_ID": network,
    }
