// The Markdown that models write, as DOM nodes. HTML and images stay text, and text that is cut
// off anywhere still renders, since a reply is shown as it arrives.

import { html } from "./dom.js";
import { highlight } from "./highlight.js";

const FENCE = /^( *)(`{3,}|~{3,}) *([^`\s]*)[^`]*$/;
const HEADING = /^(#{1,6}) +(.*)/;
const RULE = /^ *([-*_])( *\1){2,} *$/;
const QUOTE = /^ *> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ :|-]+$/;
const MAX_DEPTH = 8;

// Each is a pattern, and the node for a match. The earliest match in the text wins.
const SPANS = [
  [/\\([\\`*_|[\]#])/g, (match) => match[1]],
  [/(?<!`)(`{1,3})(?!`)(.+?)\1(?!`)/g, (match) => html("code", {}, match[2])],
  [/\*\*(?=\S)(.+?\*?)\*\*/g, (match) => html("strong", {}, ...renderSpans(match[1]))],
  [
    /(?<![\w*])([*_])(?![\s*_])([^*\n]+?)(?<!\s)\1(?![\w*])/g,
    (match) => html("em", {}, ...renderSpans(match[2])),
  ],
  [/(?<!!)\[([^[\]\n]+)\]\((https?:\/\/[^\s)]+)\)/g, (match) => link(match[1], match[2])],
];

function link(label, url) {
  return html("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, label);
}

function renderSpans(text) {
  const spans = SPANS.flatMap(([pattern, render]) =>
    Array.from(text.matchAll(pattern), (match) => ({ match, render })),
  ).sort((a, b) => a.match.index - b.match.index);
  const nodes = [];
  let position = 0;
  for (const { match, render } of spans) {
    if (match.index < position) continue;
    nodes.push(text.slice(position, match.index), render(match));
    position = match.index + match[0].length;
  }
  return [...nodes, text.slice(position)];
}

// The functions below take a block's lines from the front of `lines`.

function takeWhile(lines, belongs) {
  const end = lines.findIndex((line, index) => !belongs(line, index));
  return lines.splice(0, end < 0 ? lines.length : end);
}

const indentOf = (line) => line.search(/[^ ]|$/);
const unindent = (line, most) => line.slice(Math.min(most, indentOf(line)));
const isBlank = (line) => line.trim() === "";

function takeCode(lines) {
  const [, indent, fence, language] = lines.shift().match(FENCE);
  const closing = new RegExp(`^ *${fence}+\\s*$`);
  const code = takeWhile(lines, (line) => !closing.test(line));
  lines.shift();
  const copy = html("button", { type: "button", class: "quiet copy" }, "Copy");
  const text = code.map((line) => unindent(line, indent.length)).join("\n");
  return html(
    "figure",
    { class: "code" },
    html("figcaption", {}, html("span", {}, language), copy),
    html("pre", { tabindex: 0 }, html("code", {}, ...highlight(text, language))),
  );
}

function takeHeading(lines) {
  const [, marks, text] = lines.shift().match(HEADING);
  return html(`h${Math.min(marks.length + 1, 6)}`, {}, ...renderSpans(text));
}

function takeRule(lines) {
  lines.shift();
  return html("hr");
}

function takeQuote(lines, depth) {
  const quoted = takeWhile(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
  return html("blockquote", {}, ...renderBlocks(quoted, depth + 1));
}

function takeList(lines, depth) {
  const [, indent, start] = lines[0].match(ITEM);
  const list = start ? html("ol", { start }) : html("ul");
  for (let item; (item = lines[0]?.match(ITEM)) && !item[2] === !start; ) {
    const first = lines.shift().slice(item[0].length);
    const rest = takeWhile(lines, (line) => isBlank(line) || indentOf(line) > indent.length);
    const body = [first, ...rest.map((line) => unindent(line, item[0].length))];
    list.append(html("li", {}, ...renderBlocks(body, depth + 1)));
  }
  return list;
}

function takeTable(lines) {
  const row = (tag, line) => {
    const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    return html("tr", {}, ...cells.map((cell) => html(tag, {}, ...renderSpans(cell.trim()))));
  };
  const [heading, , ...rows] = takeWhile(lines, (line) => line.includes("|"));
  const body = html("tbody", {}, ...rows.map((line) => row("td", line)));
  const table = html("table", {}, html("thead", {}, row("th", heading)), body);
  return html("div", { class: "wide", tabindex: 0 }, table);
}

function takeParagraph(lines, depth) {
  const text = takeWhile(
    lines,
    (line, index) => index === 0 || !(isBlank(line) || blockAt(lines, index, depth)),
  );
  return html("p", {}, ...renderSpans(text.join("\n").trim()));
}

// The function for the block that starts at that line, unless it is a paragraph.
function blockAt(lines, index, depth) {
  const line = lines[index];
  if (FENCE.test(line)) return takeCode;
  if (HEADING.test(line)) return takeHeading;
  if (RULE.test(line)) return takeRule;
  if (depth < MAX_DEPTH && QUOTE.test(line)) return takeQuote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return takeList;
  if (line.includes("|") && TABLE_RULE.test(lines[index + 1] ?? "")) return takeTable;
  return null;
}

function renderBlocks(lines, depth) {
  const nodes = [];
  for (takeWhile(lines, isBlank); lines.length > 0; takeWhile(lines, isBlank)) {
    nodes.push((blockAt(lines, 0, depth) ?? takeParagraph)(lines, depth));
  }
  return nodes;
}

export function renderMarkdown(text) {
  return renderBlocks(text.split(/\r?\n/), 0);
}
