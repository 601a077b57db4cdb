"""Many recorded regions."""

from collections.abc import Callable
from itertools import islice

from . import manifests
from .client import Json
from .recording import Recording
from .replay import Cloud, Replay
from .signing import Signer


def add_regions(
    server: Replay,
    recording: Recording,
    signer: Signer,
    *,
    regions: int,
    flavors: int,
    images: int,
    furnish: Callable[[Cloud], None] = lambda _: None,
) -> dict[str, Json]:
    """Returns their manifests by name. No two share an item, so nothing can be stored once."""
    signed = iter(signer.new_ids(regions * images).items())
    declared = {}
    for name in (f"region-{number}" for number in range(regions)):
        own_images = recording.images(dict(islice(signed, images)))
        cloud = server.add_cloud(recording.flavors(flavors, f"{name}."), own_images)
        furnish(cloud)
        declared[name] = manifests.region(cloud.endpoint, signer, name)
    return declared
