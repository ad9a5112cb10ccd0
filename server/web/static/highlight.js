// Colours what most languages spell alike: comments, strings, numbers and common keywords.

import { html } from "./dom.js";

const HASH_COMMENTS = /^(python|py|sh|bash|shell|zsh|ruby|yaml|toml|r)$/i;
const SLASH_COMMENTS =
  /^(c|cpp|c\+\+|cuda|csharp|go|java|javascript|js|jsx|json|kotlin|rust|swift|typescript|ts|tsx)$/i;

const KEYWORDS = `and as async await break case catch class const continue def do done elif else enum
  except export false False fi finally fn for from func function if impl import in is lambda let
  match new None not null or private pub public raise return static struct switch then throw true
  True try var void while with yield`;

function patternWith(comment) {
  const kinds = {
    comment: comment.source,
    string: /"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"|(?<![&<])'(?:\\.|[^'\\\n])*'/.source,
    number: /\b\d[\w.]*/.source,
    keyword: `\\b(?:${KEYWORDS.split(/\s+/).join("|")})\\b`,
  };
  const groups = Object.entries(kinds).map(([kind, source]) => `(?<${kind}>${source})`);
  return new RegExp(groups.join("|"), "g");
}

const PATTERNS = [
  [HASH_COMMENTS, patternWith(/(?<!\S)#.*/)],
  [SLASH_COMMENTS, patternWith(/\/\/.*|\/\*[^]*?(?:\*\/|$)/)],
];

export function highlight(code, language) {
  const pattern = PATTERNS.find(([languages]) => languages.test(language))?.[1];
  const nodes = [];
  let position = 0;
  for (const match of pattern ? code.matchAll(pattern) : []) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    nodes.push(code.slice(position, match.index), html("span", { class: kind }, match[0]));
    position = match.index + match[0].length;
  }
  return [...nodes, code.slice(position)];
}
