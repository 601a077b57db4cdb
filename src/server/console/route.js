// The address after the #: `/`, or `/regions/REGION/VIEW?FILTERS`.

/** Null if the address names no page. */
export function currentRoute() {
  const [, path, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  if (/^\/?(regions\/?)?$/.test(path)) return {};
  const [, region, view = "flavors"] = path.match(/^\/regions\/([^/]+)(?:\/([^/]+))?\/?$/) ?? [];
  if (!region) return null;
  try {
    const query = Object.fromEntries(new URLSearchParams(search));
    return { region: decodeURIComponent(region), view, query };
  } catch {
    return null;
  }
}

export function link(region, view, query = {}) {
  const search = new URLSearchParams(query).toString();
  return `#/regions/${encodeURIComponent(region)}/${view}${search && `?${search}`}`;
}
