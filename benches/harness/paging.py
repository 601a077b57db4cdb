"""Timing the lists and pages of a region's identities."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

from .checks import require, require_equal
from .client import Client, Reply

PAGE_SIZE = 100
FIRST_PAGE = f"/identities?limit={PAGE_SIZE}"


def ids_in(pages: list[Reply]) -> list[str]:
    return sorted(identity["metadata"]["id"] for page in pages for identity in page.json())


def time_page(api: Client) -> float:
    start = time.perf_counter()
    page = api.get(FIRST_PAGE)
    seconds = time.perf_counter() - start
    require_equal("identities on a page", len(page.json()), PAGE_SIZE)
    return seconds


def time_lists(clients: list[Client], ids: list[str]) -> float:
    """Until each client has the whole list, which they all ask for at once."""
    with ThreadPoolExecutor(len(clients)) as pool:
        start = time.perf_counter()
        lists = list(pool.map(lambda api: api.get("/identities"), clients))
        seconds = time.perf_counter() - start
    for reply in lists:
        require(ids_in([reply]) == sorted(ids), "a list does not hold each identity once")
    return seconds


def time_walk(api: Client, ids: list[str]) -> float:
    start = time.perf_counter()
    target, pages = FIRST_PAGE, [api.get(FIRST_PAGE)]
    while link := re.search(r'<([^>]*)>; *rel="next"', pages[-1].headers.get("link", "")):
        require(len(pages) <= len(ids), "the pages have no end")
        target = urljoin(api.url + target, link[1]).removeprefix(api.url)
        pages.append(api.get(target))
    seconds = time.perf_counter() - start
    require(ids_in(pages) == sorted(ids), "the pages do not hold each identity once")
    return seconds
