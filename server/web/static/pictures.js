// The pictures that wait in the composer. They are pasted, dropped or chosen from files.

import { byId, html, setText } from "./dom.js";
import { pickedModelReadsPictures } from "./models.js";

const TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];

// Every later turn sends a picture again, and a request has 32 MiB unless the server allows more.
const MAX_BYTES = 20 << 20;

const [tray, view] = ["pictures", "chat-view"].map(byId);

let waiting = []; // each is { name, url }, with a data URL

export const thumbnail = ({ name, url }) => html("img", { src: url, alt: name });

function tile(picture) {
  const remove = html("button", { type: "button", "aria-label": `Remove ${picture.name}` }, "×");
  remove.addEventListener("click", () => {
    setPictures(waiting.filter((other) => other !== picture));
    byId("prompt").focus();
  });
  return html("li", {}, thumbnail(picture), remove);
}

export const waitingPictures = () => waiting;

export function setPictures(pictures) {
  waiting = pictures;
  tray.replaceChildren(...waiting.map(tile));
  setText(byId("picture-error"), "");
}

function readAsUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

async function read(file) {
  if (!pickedModelReadsPictures()) throw new Error("This model reads text only.");
  if (!TYPES.includes(file.type)) {
    throw new Error(`${file.name} is not a PNG, JPEG, WebP or GIF picture.`);
  }
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is larger than 20 MiB.`);
  return { name: file.name, url: await readAsUrl(file) };
}

async function attach(files) {
  const outcomes = await Promise.allSettled([...files].map(read));
  setPictures([...waiting, ...outcomes.flatMap(({ value }) => value ?? [])]);
  setText(byId("picture-error"), outcomes.find(({ reason }) => reason)?.reason.message ?? "");
  byId("prompt").focus();
}

export function startPictures() {
  const chooser = byId("picture-files");
  chooser.accept = TYPES.join();
  chooser.addEventListener("change", () => attach(chooser.files).then(() => (chooser.value = "")));
  byId("attach").addEventListener("click", () => chooser.click());

  // Office programs put a picture of the copied text beside it.
  document.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    const isText = types.includes("text/plain") && types.includes("text/html");
    if (view.hidden || byId("key-dialog").open || !files.length || isText) return;
    event.preventDefault();
    attach(files);
  });

  // Left alone, a browser would leave the page to show the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      byId("composer").classList.toggle("target", type === "dragover");
      if (type === "drop" && !view.hidden) attach(event.dataTransfer.files);
    });
  }
}
