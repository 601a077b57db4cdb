// Reads the API, with the token that this tab was given.

const ROOT = new URL("../api/v1/", import.meta.url);
// Daemons behind different prefixes of one host share the storage, but must not share a token.
const KEY = `regiond-token:${ROOT.pathname}`;
const PATIENCE_SECONDS = 10;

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

async function call(segments, signal, query, options = {}) {
  const url = new URL(segments.map(encodeURIComponent).join("/"), ROOT);
  url.search = new URLSearchParams(query);
  const headers = { ...options.headers, ...(token.get() && { Authorization: `Bearer ${token.get()}` }) };
  const patience = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  // Nothing is cached, so that no listing outlasts a sign-out.
  const request = { ...options, headers, signal: AbortSignal.any([signal, patience]), cache: "no-store" };
  const reply = await fetch(url, request).catch(() => null);
  const body = await reply?.json().catch(() => null);
  signal.throwIfAborted();
  if (reply?.ok && body) return body;
  if (patience.aborted) throw new ApiError(0, `no reply came in ${PATIENCE_SECONDS} seconds; check the daemon`);
  if (!reply) throw new ApiError(0, "check your connection, and that the daemon is running");
  const message = body?.error_description ?? `the reply (HTTP ${reply.status}) is not the API's`;
  throw new ApiError(reply.status, message, reply.headers.get("X-Request-Id"));
}

export const get = (segments, signal, query = {}) => call(segments, signal, query);

export const post = (segments, signal, body) =>
  call(segments, signal, {}, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
