import { streamChat } from "./api.js";
import { byId, html } from "./dom.js";
import { pickedModel } from "./models.js";
import { setPictures, startPictures, thumbnail, waitingPictures } from "./pictures.js";
import { Reply } from "./reply.js";

const [scroller, turns, prompt] = ["scroller", "turns", "prompt"].map(byId);

let history = [];
let running = null; // the AbortController of the reply in progress

// Follows the text down, unless the reader has scrolled away from its end.
function following(change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

function setRunning(controller) {
  const hadFocus = [byId("send"), byId("stop")].includes(document.activeElement);
  running = controller;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  if (hadFocus) prompt.focus();
}

function setPrompt(text) {
  prompt.value = text;
  fitPrompt();
}

function fitPrompt() {
  prompt.style.height = "auto";
  if (prompt.value) prompt.style.height = `${prompt.scrollHeight}px`;
}

async function receive(reply, messages, signal) {
  let frame = 0;
  const draw = () => {
    frame = 0;
    following(() => reply.draw());
  };
  try {
    for await (const chunk of streamChat(pickedModel(), messages, signal)) {
      reply.add(chunk);
      frame ||= requestAnimationFrame(draw);
    }
  } catch (error) {
    if (signal.aborted) reply.markStopped();
    else following(() => reply.markFailed(error.message));
  }
  cancelAnimationFrame(frame);
  reply.end();
  draw();
}

function contentOf(text, pictures) {
  if (!pictures.length) return text;
  const parts = pictures.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return [...parts, { type: "text", text }];
}

function questionElement(text, pictures) {
  const shown = pictures.length ? [html("div", { class: "shown" }, ...pictures.map(thumbnail))] : [];
  return html("article", { class: "question", "aria-label": "You" }, ...shown, text);
}

async function ask(text) {
  const pictures = waitingPictures();
  if (running || !(text.trim() || pictures.length)) return;
  const conversation = history;
  const question = { role: "user", content: contentOf(text, pictures) };
  const reply = new Reply();
  turns.append(questionElement(text, pictures), reply.element);
  byId("welcome").hidden = true;
  setPrompt("");
  setPictures([]);
  scroller.scrollTop = scroller.scrollHeight;

  setRunning(new AbortController());
  await receive(reply, [...conversation, question], running.signal);
  setRunning(null);

  // Many templates refuse two questions in a row, so one without an answer is handed back.
  if (reply.message) conversation.push(question, reply.message);
  else if (conversation === history && !prompt.value) {
    setPrompt(text);
    setPictures([...pictures, ...waitingPictures()]);
  }
}

// The clipboard API is missing on plain HTTP, which is usual within a private network.
async function copyCode(button) {
  const code = button.closest("figure").querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    getSelection().selectAllChildren(code);
    if (!document.execCommand("copy")) return;
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

export function clearChat() {
  running?.abort();
  history = [];
  setPictures([]);
  turns.replaceChildren();
  byId("welcome").hidden = false;
}

export function startChat() {
  startPictures();
  byId("composer").addEventListener("submit", (event) => {
    event.preventDefault();
    ask(prompt.value);
  });
  prompt.addEventListener("input", fitPrompt);
  prompt.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    ask(prompt.value);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !byId("key-dialog").open) running?.abort();
  });
  byId("stop").addEventListener("click", () => running?.abort());
  byId("new-chat").addEventListener("click", () => {
    clearChat();
    prompt.focus();
  });
  byId("examples").addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    ask(target.textContent);
    prompt.focus();
  });
  turns.addEventListener("click", ({ target }) => {
    if (target.matches(".copy")) copyCode(target);
  });
}
