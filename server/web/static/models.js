// The models that this key may use: the chat's picker, and the list in the status view.

import { byId, formatNumber, html, setText, updateChildren } from "./dom.js";

const KINDS = { chat: "Chat", embedding: "Embeddings", ranking: "Ranking" };
const STATES = { loaded: "Loaded", loading: "Loading…", unloaded: "Not loaded", failed: "Failed" };

const picker = byId("picker");

const stateOf = ({ status }) => (status.failed ? "failed" : status.value);

// The kind of a model is unknown until it is downloaded.
const mayChat = ({ kind }) => kind === undefined || kind === "chat";

let offered = [];

export const pickedModel = () => picker.value || undefined;

// What a model reads is unknown until it is downloaded.
export function pickedModelReadsPictures() {
  const model = offered.find(({ id }) => id === picker.value);
  return model?.architecture?.input_modalities.includes("image") ?? Boolean(model);
}

function showPicked() {
  byId("attach").hidden = !pickedModelReadsPictures();
  setText(byId("model"), picker.value);
}

function renderOption(model) {
  const state = stateOf(model);
  const note = state === "loaded" ? "" : ` (${STATES[state].toLowerCase()})`;
  return html("option", { value: model.id }, model.id + note);
}

function fillPicker(models) {
  const picked =
    models.find((model) => model.id === picker.value) ??
    models.find((model) => model.default) ??
    models.find((model) => stateOf(model) === "loaded") ??
    models[0];
  updateChildren(picker, models.map(renderOption));
  if (picked && picker.value !== picked.id) picker.value = picked.id;
  picker.hidden = models.length < 2;
  showPicked();
}

function renderModel(model) {
  const context = model.max_model_len && `${formatNumber(model.max_model_len)} tokens`;
  const sees = model.architecture?.input_modalities.includes("image") && "pictures";
  const facts = [KINDS[model.kind], sees, context, model.default && "default"].filter(Boolean);
  return html(
    "li",
    { class: `card ${stateOf(model)}` },
    html("h3", {}, html("bdi", {}, model.id)),
    html("span", { class: "state" }, STATES[stateOf(model)]),
    html("p", {}, model.status.error ?? facts.join(" · ")),
  );
}

export function showModels(models) {
  offered = models;
  fillPicker(models.filter(mayChat));
  updateChildren(byId("models"), models.map(renderModel));
}

picker.addEventListener("change", showPicked);
