// The server renders every item as HTML, with all text escaped. This puts them in place.
import { $, complain, element, getJson, getText, isEnter, post } from "./common.js";
import { prependDraft, setUpComposer } from "./composer.js";
import { refreshChanges, setUpPanes, showJobs } from "./panes.js";

let base, source, state;

async function openConversation() {
  source?.close();
  document.body.classList.remove("listing");
  if (!location.hash) history.replaceState(null, "", `#${await post("conversations")}`);
  base = `conversations/${encodeURIComponent(location.hash.slice(1))}`;
  state = {};
  source = new EventSource(`${base}/frames`);
  source.onopen = () => complain("");
  source.onmessage = (event) => draw(JSON.parse(event.data));
  source.onerror = () => {
    const isGone = source.readyState === EventSource.CLOSED;
    complain(isGone ? "This conversation cannot be opened. Start a new one." : "The connection was lost. Trying again…");
    if (isGone) refreshList();
  };
  $("message").focus();
}

function draw(frame) {
  const scroller = $("scroller");
  const follows = frame.reset || scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  if (frame.reset) $("transcript").replaceChildren();
  const views = [...$("transcript").children];
  for (const [index, html] of frame.items) {
    const view = views[index] ?? $("transcript").appendChild(element("div"));
    const wasOpen = view.querySelector(".thought")?.open;
    view.dataset.index = index;
    view.innerHTML = html;
    if (wasOpen) view.querySelector(".thought")?.setAttribute("open", "");
  }
  drawState(frame.state);
  if (frame.draft) prependDraft(frame.draft);
  if (frame.open) location.hash = frame.open;
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

function drawState(next) {
  const before = state;
  state = next;
  if (next.model !== before.model) $("model").value = next.model;
  $("mode").value = next.mode;
  $("status").textContent = next.status;
  $("stop").hidden = !next.busy;
  $("question").hidden = !next.question;
  if (next.question && next.question.id !== before.question?.id) {
    $("question-text").innerHTML = next.question.html;
    $("always").hidden = !next.question.always;
    $("everywhere").hidden = !next.question.everywhere;
    $("advice").value = "";
  }
  if (JSON.stringify(next.menu) !== JSON.stringify(before.menu)) drawMenu(next.menu);
  showJobs(base, next.jobs);
  if (next.turns !== before.turns || next.busy !== before.busy) {
    refreshList();
    refreshChanges(base);
  }
}

function drawMenu(menu) {
  $("menu").hidden = !menu;
  if (!menu) return;
  const choose = ({ label, command, options }) => (options.length ? drawMenu({ title: label, options }) : send(command));
  const buttons = menu.options.map((option) => element("button", { onclick: () => choose(option) }, option.label));
  const cancel = element("button", { onclick: () => post(`${base}/menu`) }, "Cancel");
  $("menu").replaceChildren(element("b", {}, menu.title), ...buttons, cancel);
}

async function refreshList() {
  const { workspace, conversations } = await getJson("conversations");
  $("workspace").textContent = workspace;
  const links = conversations.map(({ id, title }) =>
    element("a", { href: `#${id}`, title, ariaCurrent: location.hash === `#${id}` }, title || id),
  );
  $("conversations").replaceChildren(...links.map((link) => element("li", {}, link)));
}

const send = (text, images = []) => post(`${base}/messages`, { text, images });

async function loadDetail({ target }) {
  if (target.open && "lazy" in target.dataset) {
    target.lastChild.innerHTML = await getText(`${base}/items/${target.parentNode.dataset.index}`);
  }
}

let lastEscape = -Infinity;

function onEscape(event) {
  if (event.key !== "Escape" || event.isComposing || event.repeat) return;
  const isSecond = event.timeStamp - lastEscape < 1000;
  lastEscape = -Infinity;
  if (state.busy) $("stop").click();
  else if (state.menu) post(`${base}/menu`);
  else if (isSecond) send("/rewind");
  else lastEscape = event.timeStamp;
}

const startAnew = async () => (location.hash = await post("conversations"));
const answer = (fields) => post(`${base}/answer`, { question: state.question.id, ...fields });

$("yes").onclick = () => answer({ allowed: true });
$("always").onclick = () => answer({ allowed: true, always: true });
$("everywhere").onclick = () => answer({ allowed: true, always: true, everywhere: true });
$("no").onclick = () => answer({ allowed: false, advice: $("advice").value });
$("advice").onkeydown = (event) => void (isEnter(event) && $("no").click());
$("stop").onclick = () => post(`${base}/stop`);
$("new").onclick = startAnew;
$("mode").onchange = () => post(`${base}/mode`, $("mode").value);
$("model").onchange = () => send(`/model ${$("model").value}`).finally(() => ($("model").value = state.model));
$("show-list").onclick = () => document.body.classList.toggle("listing");
$("transcript").addEventListener("toggle", loadDetail, true);
addEventListener("keydown", onEscape);
addEventListener("hashchange", openConversation);
setUpComposer(send);
setUpPanes();
openConversation();
