// The running and queued requests of the status view, each with a button that cancels it.

import { get, remove } from "./api.js";
import { byId, formatNumber, html, setText } from "./dom.js";

const MOST_ROWS = 100;
const STATES = {
  loading: "Awaits model",
  queued: "Queued",
  prefill: "Reading",
  decode: "Writing",
  paused: "Paused",
};
const COLUMNS = {
  Model: (request) => request.model ?? "",
  State: (request) => STATES[request.state] ?? request.state,
  Age: (request) => `${formatNumber(Math.floor(request.age_seconds))} s`,
  Prompt: (request) => formatNumber(request.prompt_tokens),
  Output: (request) => formatNumber(request.completion_tokens),
};

const [table, summary, failure] = ["request-table", "request-count", "request-error"].map(byId);
const rows = new Map();

let lastQuery = null; // only its answer is shown

// A row lasts as long as its request, so that its button keeps the focus and takes a slow click.
class Row {
  #cells = Object.keys(COLUMNS).map((label) => html("td", { "data-label": label }));
  #button = html("button", { type: "button" }, "Stop");

  constructor({ id, tenant, user }) {
    const owner = html("bdi", {}, user ? `${tenant} / ${user}` : tenant);
    const heading = html("th", { scope: "row" }, owner, html("code", {}, id));
    this.element = html("tr", {}, heading, ...this.#cells, html("td", {}, this.#button));
    this.#button.ariaLabel = `Stop ${id}`;
    this.#button.addEventListener("click", () => this.#stop(id, tenant));
  }

  update(request) {
    Object.values(COLUMNS).forEach((text, index) => setText(this.#cells[index], text(request)));
    this.#button.disabled = false;
  }

  markEnded() {
    setText(this.element.querySelector("[data-label=State]"), "Ended");
    this.#button.disabled = true;
  }

  async #stop(id, tenant) {
    this.#button.disabled = true;
    setText(failure, "");
    const path = `requests/${encodeURIComponent(id)}?tenant=${encodeURIComponent(tenant)}`;
    await remove(path).catch((error) => {
      if (error.status !== 404) setText(failure, error.message); // a 404 has ended by itself
    });
    loadRequests();
  }
}

function showRequests(requests) {
  const current = new Set();
  for (const request of requests.slice(0, MOST_ROWS)) {
    let key = JSON.stringify([request.tenant, request.id]);
    while (current.has(key)) key += "+"; // a client may choose its ids, and repeat one
    current.add(key);
    if (!rows.has(key)) {
      rows.set(key, new Row(request));
      table.tBodies[0].append(rows.get(key).element);
    }
    rows.get(key).update(request);
  }
  // No row moves under a mouse, or a click could stop another request than was meant.
  const isAimedAt = matchMedia("(hover: hover)").matches && table.querySelector("td:last-child:hover");
  for (const [key, row] of rows) {
    if (current.has(key)) continue;
    row.markEnded();
    if (isAimedAt && rows.size <= 2 * MOST_ROWS) continue;
    row.element.remove();
    rows.delete(key);
  }
  table.hidden = rows.size === 0;
  byId("no-requests").hidden = rows.size > 0;
  const isCut = requests.length > MOST_ROWS;
  setText(summary, isCut ? `The oldest ${MOST_ROWS} of ${formatNumber(requests.length)}` : "");
}

// The poll of the status reports a server that cannot be reached.
export async function loadRequests() {
  const query = (lastQuery = {});
  const answer = await get("requests").catch(() => null);
  if (answer && query === lastQuery) showRequests(answer.data);
}

export function clearRequests() {
  lastQuery = null;
  rows.clear();
  table.tBodies[0].replaceChildren();
  setText(failure, "");
  showRequests([]);
}
