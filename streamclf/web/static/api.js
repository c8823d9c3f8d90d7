// Calls to the server. The sign-in cookie allows a write only together with this header.
export const OWN_REQUEST = { "X-Requested-With": "streamclf" };

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));

// An error has the server's `status`, and may be marked:
// `unanswered` if nobody can say whether the call was carried out, or `queued` if it waits in Redis for a worker.
const failure = (message, details) => Object.assign(new Error(message), details);
const silence = (cause) =>
  failure(cause.name === "TimeoutError" ? "The server does not answer in time." : "The server does not answer.", {
    unanswered: true,
  });

// A browser refuses to read a file that has changed since it was chosen, and reports that as a fault of the network.
const unreadable = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => null,
      () => failure("The file has been changed or moved since you chose it. Choose it again."),
    );

// Resolves to the response, if it is a success. A body is a file, or else is sent as JSON.
export async function request(path, { method = "GET", body, seconds = 20, keepalive, signal } = {}) {
  const isFile = body instanceof Blob;
  const response = await fetch(path, {
    method,
    keepalive,
    headers: { ...OWN_REQUEST, "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    signal: AbortSignal.any([signal, !isFile && AbortSignal.timeout(1000 * seconds)].filter(Boolean)),
  }).catch(async (cause) => Promise.reject((isFile && (await unreadable(body))) || silence(cause)));
  if (response.ok) return response;
  const { status } = response;
  const { code, reason } = (await response.json().catch(() => null)) ?? {};
  if (status === 401) throw failure("You are signed out: the token has changed, or the key was revoked.", { status });
  if (code === "no_worker") throw failure("No worker answered.", { status, queued: method === "POST" });
  throw failure(reason ?? `The server answered ${status}.`, { status, unanswered: status > 501 });
}

export async function call(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json().catch((cause) => Promise.reject(silence(cause)));
}

// Wraps an async function, whose first argument is an abort signal, so that each call cancels the one before.
// Replies can come in any order, and calls that wait for a worker would use up the browser's few connections.
export function latestOnly(fetching, show) {
  let latest;
  return async (...values) => {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    const result = await fetching(signal, ...values);
    if (!signal.aborted) show(result);
  };
}
