import { tr } from "../lib/language.js";
import { useFetched } from "../lib/server.js";
import { Fold, html, Markup } from "../lib/ui.js";
import { Diff } from "../review/diff.js";
import { Pictures } from "./messages.js";

const BADGES = { failed: tr("Failed"), denied: tr("Denied"), interrupted: tr("Interrupted") };

export function Call({ item, path }) {
  const badge = item.denied_by === "user" && item.state === "denied" ? tr("You said no") : BADGES[item.state];
  const summary = html`<span class="title">${item.title}</span>${badge && html`<span class="tag">${badge}</span>`}`;
  return html`
    <${Fold} class="step call ${item.state}" summary=${summary}>
      <${Detail} path=${path} state=${item.state} />
    <//>
    ${item.live && html`<pre class="live">${item.live}</pre>`}
    ${item.denied_by &&
    item.denied_by !== "user" &&
    html`<p class="note denial">${tr("Not allowed: {reason}.", { reason: item.reason })}</p>`}
  `;
}

function Detail({ path, state }) {
  const { data, error } = useFetched(path, state);
  if (!data) return html`<p class="note">${error}</p>`;
  if (data.has_diff) return html`<div class="boxed scrolls"><${Diff} path="${path}/diff?" /></div>`;
  return html`
    <pre>${data.arguments}</pre>
    ${data.output && html`<${Markup} tag="pre" source=${data.output} />`}
    <${Pictures} pictures=${data.pictures} />
    <p class="note">${data.allowed}</p>
  `;
}
