// The table of the status view, from the usage ledger.

import { get } from "./api.js";
import { byId, formatNumber, html, updateChildren } from "./dom.js";

const REFRESH_MS = 15_000;
const DAY_MS = 86_400_000;
const COLUMNS = {
  requests: "Requests",
  prompt_tokens: "Prompt",
  cached_tokens: "Cached",
  completion_tokens: "Output",
  charged_tokens: "Charged",
};
const SCOPE_NOTES = {
  cluster: "All replicas together.",
  replica: "This replica alone: the cluster's database cannot be read.",
};

let lastQuery = null; // only its answer is shown

function periodQuery() {
  const days = byId("period").value;
  if (!days) return "";
  return `since=${new Date(Date.now() - (days - 1) * DAY_MS).toISOString().slice(0, 10)}`;
}

function renderRow(row, mostCharged) {
  const bar = html("span", { class: "bar" });
  bar.style.width = `${(100 * row.charged_tokens) / mostCharged}%`;
  const cells = Object.entries(COLUMNS).map(([field, label]) =>
    html("td", { "data-label": label }, formatNumber(row[field])),
  );
  return html("tr", {}, html("th", { scope: "row" }, html("bdi", {}, row.tenant), bar), ...cells);
}

function renderTable(rows) {
  if (rows.length === 0) return html("p", {}, "No requests in this period.");
  rows.sort((a, b) => b.charged_tokens - a.charged_tokens);
  const mostCharged = Math.max(rows[0].charged_tokens, 1);
  const labels = ["Tenant", ...Object.values(COLUMNS)];
  return html(
    "table",
    {},
    html("caption", {}, "Charged tokens are the output and the part of a prompt that was not cached."),
    html("thead", {}, html("tr", {}, ...labels.map((label) => html("th", { scope: "col" }, label)))),
    html("tbody", {}, ...rows.map((row) => renderRow(row, mostCharged))),
  );
}

function renderReport({ data, scope, warning }) {
  const note = warning ?? SCOPE_NOTES[scope];
  return [...(note ? [html("p", { id: "usage-note" }, note)] : []), renderTable(data)];
}

// While the cluster's database is away, this replica can still tell its own part.
async function getReport() {
  const query = periodQuery();
  try {
    return await get(`usage?${query}`);
  } catch (error) {
    if (error.status !== 503) throw error;
    const own = await get(`usage?scope=replica&${query}`);
    if (!own.scope) throw error;
    return own;
  }
}

export async function loadUsage() {
  const query = (lastQuery = { at: performance.now() });
  const nodes = await getReport().then(renderReport, (error) => [html("p", {}, error.message)]);
  if (query === lastQuery) updateChildren(byId("usage"), nodes);
}

export function refreshUsage() {
  if (!lastQuery || performance.now() - lastQuery.at > REFRESH_MS) loadUsage();
}

export function clearUsage() {
  lastQuery = null;
  byId("usage").replaceChildren();
}
