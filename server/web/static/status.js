// The plots of the status view, from successive answers of /status.

import { WINDOW_SECONDS, renderChart } from "./chart.js";
import { byId, formatNumber, setText } from "./dom.js";

let samples = [];
let latest = null;

function charts({ slots, cache_capacity_tokens: capacity }) {
  return [
    { title: "Output", series: [{ field: "output", label: "tokens/s", colour: "teal" }] },
    { title: "Prompts", series: [{ field: "input", label: "tokens/s", colour: "blue" }] },
    {
      title: "Queue",
      detail: `${slots} ${slots === 1 ? "slot" : "slots"}`,
      series: [
        { field: "running", label: "running", colour: "teal" },
        { field: "waiting", label: "waiting", colour: "amber" },
      ],
    },
    {
      title: "Cache",
      detail: `${formatNumber(capacity)} tokens`,
      series: [{ field: "cache", label: "% held", colour: "violet" }],
    },
  ];
}

export function recordStatus(status) {
  const total = (field) => status.data.reduce((sum, tenant) => sum + tenant[field], 0);
  const sample = {
    seconds: performance.now() / 1000,
    prompt: total("prompt_tokens"),
    completion: total("completion_tokens"),
    running: total("running"),
    waiting: total("waiting"),
    cache: (100 * total("cache_tokens")) / Math.max(status.cache_capacity_tokens, 1),
  };
  const previous = samples.at(-1);
  // The counters fall when the server restarts.
  const rate = (field) =>
    previous ? Math.max(0, sample[field] - previous[field]) / (sample.seconds - previous.seconds) : 0;
  samples = samples.filter((each) => sample.seconds - each.seconds <= WINDOW_SECONDS);
  samples.push({ ...sample, input: rate("prompt"), output: rate("completion") });
  latest = status;
}

export function drawStatus() {
  if (!latest) return;
  setText(byId("scope"), latest.admin ? "All tenants" : `Only ${latest.tenant}`);
  byId("charts").replaceChildren(...charts(latest).map((chart) => renderChart(chart, samples)));
}

export function clearStatus() {
  samples = [];
  latest = null;
  byId("scope").replaceChildren();
  byId("charts").replaceChildren();
}
