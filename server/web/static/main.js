// Switches between the views, polls the server, and asks for a key when it wants one.

import { get, hasKey, setKey } from "./api.js";
import { clearChat, startChat } from "./chat.js";
import { byId, setText } from "./dom.js";
import { showModels } from "./models.js";
import { clearRequests, loadRequests } from "./requests.js";
import { clearStatus, drawStatus, recordStatus } from "./status.js";
import { clearUsage, loadUsage, refreshUsage } from "./usage.js";

const POLL_MS = 1000;

const [dialog, account] = ["key-dialog", "account"].map(byId);
const showsStatus = () => location.hash === "#status";

let currentPoll = null; // a newer one, perhaps with another key, makes it give up
let chatTenant = null;

function showView() {
  const view = showsStatus() ? "#status" : "#chat";
  byId("chat-view").hidden = showsStatus();
  byId("status-view").hidden = !showsStatus();
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === view ? "page" : "false");
  }
}

function askForKey(error) {
  byId("key-error").textContent = error;
  byId("forget").hidden = !hasKey();
  if (!dialog.open) dialog.showModal();
  byId("key").select();
}

function showConnected(status, models) {
  if (chatTenant !== null && chatTenant !== status.tenant) clearChat();
  chatTenant = status.tenant;
  setText(byId("notice"), "");
  showModels(models.data);
  setText(account, status.tenant);
  account.hidden = !hasKey();
  recordStatus(status);
  if (!showsStatus()) return;
  drawStatus();
  loadRequests();
  refreshUsage();
}

function showLocked() {
  setText(byId("notice"), "");
  setText(account, "Enter key");
  account.hidden = false;
  askForKey(hasKey() ? "The server does not know this key." : "");
}

// It goes on behind the chat, so that the plots have a past when they are opened.
async function poll() {
  const self = (currentPoll = {});
  while (self === currentPoll) {
    if (!document.hidden) {
      const answer = await Promise.all([get("status"), get("models")]).catch((error) => error);
      if (self !== currentPoll) return;
      if (answer.status === 401) return showLocked();
      if (answer instanceof Error) setText(byId("notice"), answer.message);
      else showConnected(...answer);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

function changeKey(key) {
  setKey(key, byId("remember").checked);
  byId("key").value = "";
  dialog.close();
  clearStatus();
  clearRequests();
  showModels([]);
  clearUsage();
  poll();
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  changeKey(byId("key").value.trim());
});
byId("forget").addEventListener("click", () => {
  clearChat();
  changeKey("");
});
account.addEventListener("click", () => askForKey(""));
byId("period").addEventListener("change", loadUsage);
addEventListener("hashchange", () => {
  showView();
  if (!showsStatus()) return byId("prompt").focus();
  drawStatus();
  loadRequests();
  loadUsage();
});

startChat();
showView();
poll();
