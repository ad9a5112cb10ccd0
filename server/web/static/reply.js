// One answer of the model, as it arrives.

import { formatNumber, html, setText, updateChildren } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

export class Reply {
  #content = "";
  #reasoning = "";
  #pieces = 0; // about one for each token; the server's own count comes with the last
  #firstPieceAt = 0;
  #timings = null;
  #ending = "";
  #isOver = false;

  #summary = html("summary");
  #thoughts = html("div", { class: "prose" });
  #fold = html("details", { class: "reasoning", hidden: "" }, this.#summary, this.#thoughts);
  #answer = html("div", { class: "prose answer" });
  #figures = html("footer");

  element = html(
    "article",
    { class: "reply", "aria-label": "Reply", "aria-busy": "true" },
    this.#fold,
    this.#answer,
    this.#figures,
  );

  // For the history, or null if the model has not begun to answer.
  get message() {
    if (!this.#content) return null;
    const reasoning = this.#reasoning ? { reasoning_content: this.#reasoning } : {};
    return { role: "assistant", content: this.#content, ...reasoning };
  }

  add(chunk) {
    const [{ delta, finish_reason: finish }] = chunk.choices;
    this.#content += delta.content ?? "";
    this.#reasoning += delta.reasoning_content ?? "";
    if ((delta.content || delta.reasoning_content) && this.#pieces++ === 0) {
      this.#firstPieceAt = performance.now();
    }
    if (finish === "length") this.#ending = "Cut off at the limit on tokens";
    this.#timings = chunk.timings;
  }

  markStopped() {
    this.#ending = "Stopped";
  }

  markFailed(message) {
    this.#figures.before(html("p", { class: "error", role: "alert" }, message));
  }

  end() {
    this.#isOver = true;
    this.element.removeAttribute("aria-busy");
  }

  draw() {
    this.#fold.hidden = !this.#reasoning.trim();
    setText(this.#summary, this.#isOver || this.#content ? "Reasoning" : "Thinking…");
    updateChildren(this.#thoughts, renderMarkdown(this.#reasoning));
    updateChildren(this.#answer, renderMarkdown(this.#content));
    const figures = [...this.#speed(), this.#ending].filter(Boolean);
    this.#figures.replaceChildren(...figures.map((text) => html("span", {}, text)));
  }

  #speed() {
    if (this.#timings) {
      const { predicted_per_second, predicted_n, prompt_n, cache_n } = this.#timings;
      const cached = cache_n > 0 ? `, ${formatNumber(cache_n)} cached` : "";
      return [
        `${formatNumber(predicted_per_second)} tokens/s`,
        `${formatNumber(predicted_n)} tokens`,
        `prompt of ${formatNumber(prompt_n + cache_n)}${cached}`,
      ];
    }
    const seconds = (performance.now() - this.#firstPieceAt) / 1000;
    if (this.#isOver || this.#pieces < 2 || seconds < 0.2) return [];
    return [`about ${formatNumber(Math.round((this.#pieces - 1) / seconds))} tokens/s`];
  }
}
