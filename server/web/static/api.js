// The server's routes, by relative paths, so that the page also works under a proxy's prefix.

// Storage is shared by an origin, where another prefix may be another server.
const KEY_ITEM = `ternd.key:${new URL(".", location.href).pathname}`;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A browser that blocks site data throws at any use of storage. The key then lasts until a reload.
function tryStorage(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

let key = tryStorage(() => sessionStorage.getItem(KEY_ITEM) ?? localStorage.getItem(KEY_ITEM));

export const hasKey = () => Boolean(key);

export function setKey(value, remember) {
  key = value;
  tryStorage(() => {
    sessionStorage.removeItem(KEY_ITEM);
    localStorage.removeItem(KEY_ITEM);
    if (value) (remember ? localStorage : sessionStorage).setItem(KEY_ITEM, value);
  });
}

async function request(path, options) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(response.status, message);
}

export async function get(path) {
  const response = await request(path, { signal: AbortSignal.timeout(30_000) });
  return response.json();
}

export const remove = (path) => request(path, { method: "DELETE" });

// Yields the chunks of a chat completion, and throws unless the stream reaches its end.
export async function* streamChat(model, messages, signal) {
  const body = JSON.stringify({ model, messages, stream: true });
  const response = await request("chat/completions", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new ApiError(0, "The connection was lost before the reply ended.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new ApiError(response.status, chunk.error.message);
      yield chunk;
    }
  }
}
