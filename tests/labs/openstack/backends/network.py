"""A Neutron mechanism driver, without which Nova fails every server that has a port."""

from neutron.services.trunk.drivers import base
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins.ml2 import api


class Trunks(base.DriverBase):
    """Neutron's trunk plug-in refuses to start without a driver."""

    is_loaded = True


def report_floating_ip(resource, event, routers, payload):
    """A router's agent would do this, and clients such as Cluster API wait for it."""
    status = "ACTIVE" if payload.latest_state["port_id"] else "DOWN"
    routers.update_floatingip_status(payload.context.elevated(), payload.resource_id, status)


class BindAnywhere(api.MechanismDriver):
    def initialize(self):
        self.trunks = Trunks("lab", ["ovs"], ["vlan"], can_trunk_bound_port=True)
        for event in (events.AFTER_CREATE, events.AFTER_UPDATE):
            registry.subscribe(report_floating_ip, resources.FLOATING_IP, event)

    def bind_port(self, context):
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")
