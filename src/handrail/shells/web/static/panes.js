import { $, element, getJson, getText, post } from "./common.js";

let conversation;

export function setUpPanes() {
  for (const name of ["changes", "jobs"]) {
    $(`show-${name}`).onclick = () => showPane($(name).hidden ? name : "");
    $(name).querySelector(".close").onclick = () => showPane("");
  }
  $("split").onchange = () => refreshChanges();
  $("undo").onclick = () => move("undo");
  $("redo").onclick = () => move("redo");
  addEventListener("focus", () => refreshChanges());
}

function showPane(shown) {
  for (const name of ["changes", "jobs"]) {
    $(name).hidden = name !== shown;
    $(`show-${name}`).ariaExpanded = name === shown;
  }
  refreshChanges();
}

async function move(direction, force = false) {
  const outcome = await post(`${conversation}/changes`, { direction, force }).catch((error) => ({ text: error.message }));
  Object.assign($("moved"), { hidden: false, textContent: outcome.text });
  Object.assign($("force"), { hidden: !outcome.left, onclick: () => move(direction, true) });
  await refreshChanges();
}

export async function refreshChanges(base = conversation) {
  conversation = base;
  if ($("changes").hidden) return;
  const turns = await getJson(`${conversation}/changes`);
  $("undo").disabled = turns.every((turn) => turn.undone);
  $("redo").disabled = !turns.some((turn) => turn.undone);
  $("turns").replaceChildren(...(turns.length ? turns.map(turnView) : ["No turn has changed a file yet."]));
}

function turnView(turn, index) {
  const body = element("div");
  const view = element("details", { open: !index }, element("summary", {}, turn.title, turn.undone ? " (undone)" : ""), body);
  view.ontoggle = async () => {
    if (view.open) body.innerHTML = await getText(`${conversation}/changes/${turn.id}${$("split").checked ? "?split" : ""}`);
  };
  return view;
}

let shownJobs, logTimer;

export function showJobs(base, jobs) {
  if (shownJobs === (shownJobs = JSON.stringify([base, jobs]))) return;
  const running = jobs.filter((job) => job.exit_code === null).length;
  $("show-jobs").textContent = running ? `Jobs (${running})` : "Jobs";
  const logs = jobs.map(() => element("pre"));
  const views = jobs.map((job, index) => element("section", {}, element("h3", {}, `${job.id}  ${job.command}`), jobControls(base, job), logs[index]));
  $("job-list").replaceChildren(...(jobs.length ? views : ["Nothing is running."]));
  clearInterval(logTimer);
  logTimer = setInterval(async () => {
    for (const [index, job] of $("jobs").hidden ? [] : jobs.entries()) {
      const text = await getText(`${base}/jobs/${job.id}`);
      if (logs[index].textContent !== text) logs[index].textContent = text;
    }
  }, 700);
}

function jobControls(base, job) {
  if (job.exit_code !== null) return element("p", { className: "note" }, `Ended with exit code ${job.exit_code}`);
  const links = job.urls.map((href) => element("a", { href, target: "_blank", rel: "noreferrer" }, href));
  const stop = element("button", { onclick: () => post(`${base}/jobs/${job.id}`) }, "Stop job");
  return element("div", { className: "row" }, ...links, stop);
}
