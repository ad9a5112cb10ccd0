import { formatNumber, html, svg } from "./dom.js";

export const WINDOW_SECONDS = 120;

// The least of 2, 4, 6, 8, 10, 20, 40 and so on that holds the value, so that its half is round.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return Math.max(1, Math.ceil(value / power / 2)) * 2 * power;
}

// The plot is one unit wide for each second, with the present at 0, and 100 units high.
function trace(samples, field, top) {
  const now = samples.at(-1).seconds;
  const points = samples.map((each) => [each.seconds - now, 100 - (100 * each[field]) / top]);
  const line = `M${points.map(([x, y]) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}`;
  return [
    svg("path", { class: "area", d: `${line}V100H${points[0][0].toFixed(2)}Z` }),
    svg("path", { class: "line", d: line }),
    // WebKit stretches the cap of a path that has no length at all.
    svg("path", { class: "line dot", d: `M0 ${points.at(-1)[1]}h0.01` }),
  ];
}

// `series` is a list of {field, label, colour}: a number in each sample, its unit, and a class.
export function renderChart({ title, series, detail }, samples) {
  const latest = samples.at(-1);
  const peak = Math.max(...samples.flatMap((each) => series.map(({ field }) => each[field])));
  const top = roundUp(peak);
  const readings = series.map(({ field, label, colour }) =>
    html("span", { class: colour }, html("b", {}, formatNumber(latest[field])), ` ${label}`),
  );
  const plot = svg(
    "svg",
    {
      viewBox: `${-WINDOW_SECONDS} 0 ${WINDOW_SECONDS} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title} in the last two minutes, with a peak of ${formatNumber(peak)}`,
    },
    ...[0, 50, 100].map((y) => svg("path", { class: "grid", d: `M0 ${y}h${-WINDOW_SECONDS}` })),
    ...series.map(({ field, colour }) => svg("g", { class: colour }, ...trace(samples, field, top))),
  );
  const axis = (name, labels) =>
    html("div", { class: name, "aria-hidden": true }, ...labels.map((l) => html("span", {}, l)));
  const note = detail ?? `peak ${formatNumber(peak)}`;
  return html(
    "figure",
    { class: "card chart" },
    html("figcaption", {}, html("h3", {}, title), html("span", {}, note)),
    html("p", { class: "readings" }, ...readings),
    axis("levels", [top, top / 2, 0].map(formatNumber)),
    plot,
    axis("times", ["2 min ago", "1 min", "now"]),
  );
}
