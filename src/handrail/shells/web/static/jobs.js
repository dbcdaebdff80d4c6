import { tr } from "./lib/language.js";
import { useFollow } from "./lib/scrolling.js";
import { post, useFetched } from "./lib/server.js";
import { Button, html, Markup, useChat, useEffect, useState } from "./lib/ui.js";
import { Pane } from "./pane.js";

const LOG_MILLISECONDS = 500;

export function Jobs({ conversations }) {
  const { jobs } = useChat();
  const titleOf = (id) => conversations.find((each) => each.id === id)?.title || id;
  return html`
    <${Pane} name="jobs" label=${tr("Jobs")} tools=${html`<h2 class="grow">${tr("Jobs")}</h2>`}>
      <div class="scrolls">
        ${!jobs.length && html`<p class="empty">${tr("Nothing is running.")}</p>`}
        ${jobs.map((each) => {
          const key = `${each.conversation}/${each.job.id}`;
          return html`<${Job} key=${key} ...${each} owner=${titleOf(each.conversation)} />`;
        })}
      </div>
    <//>
  `;
}

function Job({ conversation, job, command, owner }) {
  const path = `conversations/${encodeURIComponent(conversation)}/jobs/${job.id}`;
  const isRunning = job.exit_code === null;
  const log = useLog(path, isRunning);
  const ending = isRunning ? tr("Running") : tr("Ended with exit code {code}", { code: job.exit_code });

  return html`
    <section class="card job">
      <div class="row">
        <code class="grow">${command}</code>
        ${isRunning && html`<${Button} class="small" onClick=${() => post(path)}>${tr("Stop job")}<//>`}
      </div>
      <div class="row note">
        <span class="standing ${isRunning ? "working" : ""}">${ending}</span>
        <a class="owner" href="#${conversation}">${owner}</a>
      </div>
      ${isRunning && html`<div class="row"><${JobLinks} job=${job} /></div>`}
      <div class="log" ref=${useFollow().ref} tabindex="0"><${Markup} tag="pre" source=${log} /></div>
    </section>
  `;
}

/** Asks again only once the last answer has come, so a slow connection is never flooded. */
function useLog(path, isRunning) {
  const [asked, setAsked] = useState(0);
  const answer = useFetched(path, `${asked}.${isRunning}`);
  useEffect(() => {
    if (!isRunning || !answer.path) return;
    const timer = setTimeout(() => setAsked(asked + 1), LOG_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [answer, isRunning]);
  return answer.data ?? "";
}

export function JobLinks({ job }) {
  return job.urls.map((url) => html`<a href=${url} target="_blank" rel="noreferrer">${url}</a>`);
}
