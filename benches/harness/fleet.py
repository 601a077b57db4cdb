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
    vary: Callable[[int], Json] = lambda _: {},
) -> dict[str, Json]:
    """Returns their manifests by name. No two share an item, so nothing can be stored once.

    `vary` gives the fields in which a region's nth image differs from the recorded one.
    """
    signed = iter(signer.new_ids(regions * images).items())
    declared = {}
    for name in (f"region-{number}" for number in range(regions)):
        copies = recording.images(dict(islice(signed, images)))
        own_images = [image | vary(number) for number, image in enumerate(copies)]
        cloud = server.add_cloud(recording.flavors(flavors, f"{name}."), own_images)
        furnish(cloud)
        declared[name] = manifests.region(cloud.endpoint, signer, name)
    return declared
