"""A Neutron mechanism driver, without which Nova fails every server that has a port."""

from neutron.services.trunk.drivers import base
from neutron_lib.plugins.ml2 import api


class Trunks(base.DriverBase):
    """Neutron's trunk plug-in refuses to start without a driver."""

    is_loaded = True


class BindAnywhere(api.MechanismDriver):
    def initialize(self):
        self.trunks = Trunks("lab", ["ovs"], ["vlan"], can_trunk_bound_port=True)

    def bind_port(self, context):
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")
