// The address after the #: `/`, `/plan`, `/holds`, `/identities`, `/usage`, `/services` or
// `/regions/REGION/VIEW`, each with `?FILTERS`.

/** Null if the address names no page. */
export function currentRoute() {
  const [, path, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const query = Object.fromEntries(new URLSearchParams(search));
  const top = path.match(/^\/?(?:(regions|plan|holds|identities|usage|services)\/?)?$/);
  if (top) return { page: top[1] ?? "regions", query };
  const [, region, view = "flavors"] = path.match(/^\/regions\/([^/]+)(?:\/([^/]+))?\/?$/) ?? [];
  if (!region) return null;
  try {
    return { region: decodeURIComponent(region), view, query };
  } catch {
    return null;
  }
}

export function address({ page, region, view, query = {} }) {
  const path = region ? `regions/${encodeURIComponent(region)}/${view}` : page;
  const search = new URLSearchParams(query).toString();
  return `#/${path}${search && `?${search}`}`;
}

export const link = (region, view, query) => address({ region, view, query });
