// Reads the API, with the token that this tab was given.

const ROOT = new URL("../api/v1/", import.meta.url);
// Daemons behind different prefixes of one host share the storage, but must not share a token.
const KEY = `regiond-token:${ROOT.pathname}`;

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/** The status is 0 when there was no reply. */
export class ApiError extends Error {
  constructor(status, message, requestId) {
    super(message);
    Object.assign(this, { status, requestId });
  }
}

export async function get(segments, signal, query = {}) {
  const url = new URL(segments.map(encodeURIComponent).join("/"), ROOT);
  url.search = new URLSearchParams(query);
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  // Nothing is cached, so that no listing outlasts a sign-out.
  const reply = await fetch(url, { headers, signal, cache: "no-store" }).catch(() => null);
  const body = await reply?.json().catch(() => null);
  signal.throwIfAborted();
  if (!reply) throw new ApiError(0, "check your connection, and that the daemon is running");
  if (reply.ok && body) return body;
  const message = body?.error_description ?? `the reply (HTTP ${reply.status}) is not the API's`;
  throw new ApiError(reply.status, message, reply.headers.get("X-Request-Id"));
}
