"""The services' configuration files."""

import json
import os
import secrets
import shutil

from .layout import HOSTS, KNOWN, ONE, TWO, URL, VENV, WITH

# The registered limits of each region whose Nova uses Keystone's unified limits.
UNIFIED_LIMITS = {TWO: {"servers": 10, "class:VCPU": 100, "server_group_members": 20}}
if os.environ.get("LAB_QUOTA") == "unified":
    UNIFIED_LIMITS[ONE] = {"servers": 10}
# A busy machine delays heartbeats, and Cinder's services in one process all send the last one's.
ALWAYS_UP = {"report_interval": 0, "service_down_time": 10**8}
FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,"
    "ServerGroupAffinityFilter,AggregateInstanceExtraSpecsFilter,PciPassthroughFilter,"
    "NUMATopologyFilter"
)

OWN_QUOTA = "rule:context_is_admin or (role:manager and project_id:%(project_id)s)"
READS_HOSTS = "rule:context_is_admin or role:capacity-reader"
READS_USAGE = "rule:project_reader_or_admin or role:capacity-reader"
OWN_LIMITS = "rule:admin_required or role:limit-setter"

# What a domain manager lacks under the stock policies.
POLICY = {
    "keystone": {
        "domain_managed_target_role": " or ".join(
            f"'{role}':%(target.role.name)s"
            for role in ("manager", "member", "reader", "load-balancer_member", "lab-extra")
        ),
        "identity:create_limits": OWN_LIMITS,
        "identity:update_limit": OWN_LIMITS,
    },
    "nova": {
        "os_compute_api:os-quota-sets:update": OWN_QUOTA,
        "os_compute_api:os-quota-sets:delete": OWN_QUOTA,
        "os_compute_api:os-hypervisors:list-detail": READS_HOSTS,
        "os_compute_api:os-aggregates:index": READS_HOSTS,
        "os_compute_api:os-simple-tenant-usage:show": READS_USAGE,
    },
    "placement": {
        f"placement:{rule}": "role:admin or role:service or role:capacity-reader"
        for rule in (
            "allocation_candidates:list",
            "resource_providers:aggregates:list",
            "resource_providers:inventories:list",
            "resource_providers:list",
            "resource_providers:traits:list",
            "resource_providers:usages",
        )
    },
}

SECURITY_COMPLIANCE = {
    "lockout_failure_attempts": 3,
    "change_password_upon_first_use": True,
    "password_regex": r"^(?=.*[A-Z])(?=.*[a-z])(?=.*[0-9])(?=.*[^A-Za-z0-9]).{12,}",
    "password_regex_description": (
        "At least 12 characters, with an upper-case letter, a lower-case letter, "
        "a digit and a symbol"
    ),
}


def new_password():
    """A password that meets `password_regex` and needs no quotes in INI, YAML or a shell."""
    return f"Lab1-{secrets.token_hex(12)}"


def conf_name(service):
    return "glance-api.conf" if service == "glance" else f"{service}.conf"


def hosts():
    return json.loads(HOSTS.read_text())


def configure_compute(conf, home, region):
    cloud = hosts()
    (home / "hosts.json").write_text(json.dumps(cloud))
    in_placement = region == ONE and os.environ.get("LAB_PCI") != "untracked"
    devices = {
        alias: dict(zip(("vendor_id", "product_id"), ids.split(":"), strict=True))
        for alias, ids in cloud["pciAliases"].items()
    }
    conf["DEFAULT"] |= ALWAYS_UP | {"compute_driver": "fake.FakeDriver"}
    conf["pci"] = {
        "report_in_placement": in_placement,
        "device_spec": [json.dumps(ids) for ids in devices.values()],
        "alias": [
            json.dumps(ids | {"name": alias, "device_type": "type-PCI"})
            for alias, ids in devices.items()
        ],
    }
    conf["filter_scheduler"] = {"enabled_filters": FILTERS, "pci_in_placement": in_placement}
    conf["vnc"] = {"enabled": False}


def ini(conf):
    """A list is an option that is given several times."""
    lines = []
    for section, options in conf.items():
        lines.append(f"[{section}]")
        for key, value in options.items():
            lines += [f"{key} = {it}" for it in (value if isinstance(value, list) else [value])]
    return "\n".join(lines) + "\n"


def configure(home, password, *, region=ONE, hardened):
    """Write each service's settings. Relative paths resolve against `home`."""
    for name, kind in {it.project: it.kind for it in KNOWN.values()}.items():
        conf = {
            "DEFAULT": {"host": "lab", "transport_url": "fake://", "state_path": home},
            "database": {"connection": f"sqlite:///{name}.db", "sqlite_synchronous": False},
            "oslo_concurrency": {"lock_path": "locks"},
            "oslo_messaging_notifications": {"driver": "noop"},
            "oslo_policy": {"policy_file": home / f"{name}-policy.yaml"},
        }
        login = {
            "auth_type": "password",
            "auth_url": URL["keystone"],
            "username": "admin",
            "password": password,
            "user_domain_id": "default",
            "project_name": "admin",
            "project_domain_id": "default",
        }
        conf["keystone_authtoken"] = login | {
            "www_authenticate_uri": URL["keystone"],
            "interface": "public",
            "service_type": kind,
            # Nova sends its own token beside the user's, and Neutron checks it for this role.
            "service_token_roles": "admin",
        }
        client = login | {"region_name": region}
        if name == "keystone":
            conf["identity"] = {"password_hash_rounds": 4}
            conf["api"] = {"response_validation": "ignore"}  # It only ever logs.
            conf["security_compliance"] = SECURITY_COMPLIANCE if hardened else {}
            conf["cache"] = {"enabled": True, "backend": "dogpile.cache.memory_pickle"}
            for section in ("fernet_tokens", "fernet_receipts", "credential"):
                conf[section] = {"key_repository": home / f"keys-{section}"}
        elif name == "nova":
            conf["api_database"] = conf["database"] | {"connection": "sqlite:///nova-api.db"}
            conf["DEFAULT"]["my_ip"] = "127.0.0.1"
            # RegionTwo only soft-deletes, and with no periodic tasks it never reclaims.
            conf["DEFAULT"]["reclaim_instance_interval"] = 0 if region == ONE else 3600
            conf["placement"] = conf["neutron"] = conf["cinder"] = client
            conf["glance"] = conf["keystone"] = {"region_name": region}
            if "compute" in WITH:
                conf["service_user"] = login | {"send_service_user_token": True}
                configure_compute(conf, home, region)
            if region in UNIFIED_LIMITS:
                conf["quota"] = {
                    "driver": "nova.quota.UnifiedLimitsDriver",
                    "unified_limits_resource_strategy": "require",
                    "unified_limits_resource_list": "servers",
                }
                account = {k: v for k, v in login.items() if not k.startswith("project")}
                conf["oslo_limit"] = account | {
                    "system_scope": "all",
                    "endpoint_service_type": "compute",
                    "endpoint_region_name": region,
                    "endpoint_interface": "public",
                }
        elif name == "glance":
            conf["DEFAULT"] |= {"enabled_backends": "local:file", "enabled_import_methods": "[]"}
            conf["glance_store"] = {"default_backend": "local"}
            for store in ("local", "os_glance_staging_store", "os_glance_tasks_store"):
                conf[store] = {"filesystem_store_datadir": home / f"store-{store}"}
            conf["paste_deploy"] = {
                "flavor": "keystone",
                "config_file": VENV / "etc/glance/glance-api-paste.ini",
            }
        elif name == "neutron":
            conf["DEFAULT"] |= {
                "core_plugin": "ml2",
                "service_plugins": "router,port_forwarding,trunk,local_ip,ndp_proxy",
                "rpc_workers": 0,
                "api_paste_config": VENV / "etc/neutron/api-paste.ini",
                "dhcp_agent_notification": False,
                "notify_nova_on_port_status_changes": False,
                "notify_nova_on_port_data_changes": False,
            }
            conf["ml2"] = {"mechanism_drivers": "lab", "extension_drivers": "port_security"}
        elif name == "cinder":
            conf["DEFAULT"] |= ALWAYS_UP | {
                "my_ip": "127.0.0.1",
                "api_paste_config": VENV / "etc/cinder/api-paste.ini",
                "resource_query_filters_file": VENV / "etc/cinder/resource_filters.json",
                "enabled_backends": "lab",
                "backup_driver": "backends.volume.Backups",
            }
            conf["lab"] = {"volume_driver": "backends.volume.Volumes"}
            conf["nova"] = client
        elif name == "octavia":
            conf["api_settings"] = {
                "enabled_provider_drivers": "lab:Balances nothing",
                "default_provider_driver": "lab",
            }
            conf["controller_worker"] = {"network_driver": "allowed_address_pairs_driver"}
            conf["certificates"] = {"cert_manager": "noop_cert_manager"}
            conf["oslo_messaging"] = {"topic": "octavia"}
            conf["service_auth"], conf["neutron"] = login, client
        else:
            conf["placement_database"] = conf.pop("database")
            # A flavor with 16 PCI devices has 8! * 8! ways to fit one host, and Placement would
            # otherwise try to list them all.
            conf["placement"] = {
                "max_allocation_candidates": 100,
                "allocation_candidates_generation_strategy": "breadth-first",
            }
            conf["workarounds"] = {"optimize_for_wide_provider_trees": True}
        (home / conf_name(name)).write_text(ini(conf))
        stock = os.environ.get("LAB_POLICY") == "stock"
        (home / f"{name}-policy.yaml").write_text(json.dumps({} if stock else POLICY.get(name, {})))
    shutil.copy(VENV / "etc/nova/api-paste.ini", home)
