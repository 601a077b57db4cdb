"""Listings a second, against nginx serving the same bytes."""

import gzip
from collections.abc import Callable, Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal
from ..harness.client import GZIP, Client
from ..harness.daemon import bearer
from ..harness.issuer import issuer
from ..harness.nginx import TARGETS, WITHOUT_SENDFILE, nginx
from ..harness.report import Row, at_least, compared, per_second
from ..harness.rounds import medians
from ..harness.wrk import load_for

FLAVORS = 100


def halving_filter(api: Client) -> tuple[str, int]:
    """The target whose filter keeps nearest to half of the flavors, and how many it keeps."""
    flavors = api.get("/flavors").json()
    sizes = {flavor["spec"]["cpus"] for flavor in flavors}
    kept = {size: [it for it in flavors if it["spec"]["cpus"] >= size] for size in sizes}
    best = min(sorted(sizes), key=lambda size: abs(len(kept[size]) - FLAVORS / 2))
    require(0.35 < len(kept[best]) / FLAVORS < 0.65, "no filter keeps about half of the flavors")
    target = f"/flavors?minCpus={best}"
    require_equal("the filtered listing", api.get(target).json(), kept[best])
    return target, len(kept[best])


def compressed(client: Client, target: str, plain: bytes) -> bytes:
    """The reply to a client that accepts gzip, which must unpack to `plain`."""
    reply = client.get(target)
    require_equal(f"the encoding of {target}", reply.headers.get("content-encoding"), "gzip")
    require_equal(f"{target} unpacked", gzip.decompress(reply.body), plain)
    return reply.body


def revalidating(client: Client, target: str) -> Client:
    """A client like this one that has the current reply."""
    return Client(
        client.url, client.headers | {"if-none-match": client.get(target).headers["etag"]}
    )


def run(bench: Bench) -> Iterator[Row]:
    rounds, seconds = bench.pick((5, 1.5), quick=(1, 0.5))

    def rate(client: Client, target: str, status: int = 200) -> Callable[[], float]:
        return lambda: load_for(client, target, seconds, status).per_second

    with bench.replay() as server, issuer() as oidc:
        cloud = server.add_cloud(bench.recording.flavors(FLAVORS))
        with bench.daemon([manifests.region(cloud.endpoint)], *oidc.flags) as daemon:
            daemon.wait_until_serving()
            daemon.require_advertised(flavors=FLAVORS)
            api = daemon.client()
            oidc_api = Client(api.url, bearer(oidc.token))
            Client(api.url).expect(401, "GET", "/flavors")
            body = api.get("/flavors").body
            require_equal("the listing for an OIDC token", oidc_api.get("/flavors").body, body)
            filtered_target, kept = halving_filter(api)
            gzip_api = Client(api.url, bearer() | GZIP)
            packed = compressed(gzip_api, "/flavors", body)
            compressed(gzip_api, filtered_target, api.get(filtered_target).body)
            with nginx(body, packed) as url:
                files, gzip_files = Client(url, bearer()), Client(url, bearer() | GZIP)
                for target in TARGETS:
                    require_equal("nginx's bytes", files.get(target).body, body)
                    require_equal("nginx's gzip", compressed(gzip_files, target, body), packed)
                static, by_oidc, filtered, *by_nginx = medians(
                    rounds,
                    rate(api, "/flavors"),
                    rate(oidc_api, "/flavors"),
                    rate(api, filtered_target),
                    *(rate(files, target) for target in TARGETS),
                )
                in_gzip, filtered_in_gzip, unmodified, nginx_unmodified, *nginx_in_gzip = medians(
                    rounds,
                    rate(gzip_api, "/flavors"),
                    rate(gzip_api, filtered_target),
                    rate(revalidating(gzip_api, "/flavors"), "/flavors", 304),
                    rate(revalidating(gzip_files, WITHOUT_SENDFILE), WITHOUT_SENDFILE, 304),
                    *(rate(gzip_files, target) for target in TARGETS),
                )

    work = f"Listing {FLAVORS} flavors ({len(body) / 1000:.0f} kB)"
    yield compared(f"{work}, static token", static, max(by_nginx), per_second, at_least(0.8))
    yield compared(f"{work}, OIDC token", by_oidc, max(by_nginx), per_second, at_least(0.8))
    # regiond copies each reply into the socket, as nginx does then.
    copying = by_nginx[TARGETS.index(WITHOUT_SENDFILE)]
    yield compared(f"{work}, static token, nginx without `sendfile`", static, copying, per_second)
    yield compared(f"A filter that keeps {kept}", filtered, static, per_second, at_least(0.5))
    work = f"Listing {FLAVORS} flavors with gzip ({len(packed) / 1000:.1f} kB)"
    yield compared(work, in_gzip, max(nginx_in_gzip), per_second, at_least(1))
    work = f"Listing {FLAVORS} flavors with `If-None-Match` (304)"
    yield compared(work, unmodified, nginx_unmodified, per_second, at_least(1))
    work = f"A filter that keeps {kept}, with gzip"
    yield compared(work, filtered_in_gzip, in_gzip, per_second, at_least(0.8))
