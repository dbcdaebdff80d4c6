import { tr } from "./lib/language.js";
import { Button, html, Icon, useChat } from "./lib/ui.js";

export function Header({ pane, openList }) {
  const { state, jobs, say, setPane } = useChat();
  const running = jobs.filter(({ job }) => job.exit_code === null).length;
  const toggle = (name) => setPane(pane === name ? null : { name });
  const context = state.context === null ? "" : tr("{percent}% context", { percent: state.context });

  return html`
    <header>
      <${Button} class="quiet open-list" icon="menu" label=${tr("Conversations")} onClick=${openList} />
      <${Button} class="quiet model" title=${tr("Change the model")} onClick=${() => say("/model")}>
        <span>${state.model}</span>
      <//>
      <span class="spent grow">${[context, state.cost].filter(Boolean).join(" · ")}</span>
      <${Button} aria-expanded=${pane === "review"} onClick=${() => toggle("review")}>${tr("Changes")}<//>
      <${Button} aria-expanded=${pane === "jobs"} onClick=${() => toggle("jobs")}>
        ${tr("Jobs")}${running > 0 && html`<span class="count">${running}</span>`}
      <//>
      ${state.worktree &&
      html`
        <div class="row worktree">
          <${Icon} name="branch" />
          <span class="grow">${tr("In the worktree {name}", { name: state.worktree })}</span>
          <${Button} class="small" disabled=${state.busy} onClick=${() => say("/worktree apply")}>
            ${tr("Apply to the project")}
          <//>
        </div>
      `}
    </header>
  `;
}
