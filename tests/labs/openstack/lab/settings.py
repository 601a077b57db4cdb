"""The services' configuration files."""

import json
import os
import secrets
import shutil

from .layout import SERVICES, URL, VENV

OWN_QUOTA = "rule:context_is_admin or (role:manager and project_id:%(project_id)s)"

# What a domain manager lacks under the stock policies.
POLICY = {
    "keystone": {
        "domain_managed_target_role": " or ".join(
            f"'{role}':%(target.role.name)s"
            for role in ("manager", "member", "reader", "load-balancer_member")
        )
    },
    "nova": {
        "os_compute_api:os-quota-sets:update": OWN_QUOTA,
        "os_compute_api:os-quota-sets:delete": OWN_QUOTA,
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


def configure(home, password, *, hardened):
    """Write each service's settings. Relative paths resolve against `home`."""
    for name in SERVICES:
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
            "service_type": SERVICES[name][0],
            # Nova sends its own token beside the user's, and Neutron checks it for this role.
            "service_token_roles": "admin",
        }
        if name == "keystone":
            conf["identity"] = {"password_hash_rounds": 4}
            conf["api"] = {"response_validation": "ignore"}  # It only ever logs.
            conf["security_compliance"] = SECURITY_COMPLIANCE if hardened else {}
            conf["cache"] = {"enabled": True, "backend": "dogpile.cache.memory_pickle"}
            for section in ("fernet_tokens", "fernet_receipts", "credential"):
                conf[section] = {"key_repository": home / f"keys-{section}"}
        elif name == "nova":
            conf["api_database"] = conf["database"] | {"connection": "sqlite:///nova-api.db"}
            conf["placement"] = conf["neutron"] = login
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
                "service_plugins": "router",
                "rpc_workers": 0,
                "api_paste_config": VENV / "etc/neutron/api-paste.ini",
                "dhcp_agent_notification": False,
                "notify_nova_on_port_status_changes": False,
                "notify_nova_on_port_data_changes": False,
            }
        else:
            conf["placement_database"] = conf.pop("database")
        (home / conf_name(name)).write_text(
            "".join(
                f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())
                for section, values in conf.items()
            )
        )
        stock = os.environ.get("LAB_POLICY") == "stock"
        (home / f"{name}-policy.yaml").write_text(json.dumps({} if stock else POLICY.get(name, {})))
    shutil.copy(VENV / "etc/nova/api-paste.ini", home)
