// Calls to the server. The sign-in cookie allows a write only together with this header.
export const OWN_REQUEST = { "X-Requested-With": "streamclf" };

export async function call(path, { method = "GET", body } = {}) {
  const headers = { ...OWN_REQUEST, "Content-Type": "application/json" };
  const response = await fetch(`v1/models${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Is streamclf serve still running?");
  });
  if (response.status === 401) throw new Error("The server has a new token. Open the link that it printed.");
  const content = await response.json().catch(() => null);
  if (response.ok) return content;
  throw Object.assign(new Error(content?.reason ?? `The server answered ${response.status}.`), { code: content?.code });
}

export function modelApi(name) {
  const base = `/${encodeURIComponent(name)}/`;
  const post = (path, body) => call(base + path, { method: "POST", body });
  return {
    get: (path) => call(base + path),
    post,
    delete: (path) => call(base + path, { method: "DELETE" }),
    // Our own questions stay out of the review queue.
    ask: (text, options) => post("predict", { text, review: false, ...options }),
  };
}
