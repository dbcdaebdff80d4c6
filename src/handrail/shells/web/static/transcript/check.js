import { tr } from "../lib/language.js";
import { useFetched } from "../lib/server.js";
import { Fold, html, Lines, Markup } from "../lib/ui.js";

const GROUPS = [
  ["fixed", "good", tr("Pass with this change, and fail without it")],
  ["broken", "bad", tr("Broken by this change")],
  ["already_failing", "dim", tr("Already failing")],
  ["silenced", "warning", tr("Fail on the new code, and no longer run")],
  ["rewritten", "warning", tr("Pass only with changed expectations")],
  ["pass_either_way", "warning", tr("New, and pass without the change too")],
];

/** A check's verdict, which opens to its tests and its output. */
export function Check({ lines, path }) {
  return html`
    <${Fold} class="check" summary=${html`<div><${Lines} lines=${lines} /></div>`}>
      <${Detail} path=${path} />
    <//>
  `;
}

function Detail({ path }) {
  const { data, error } = useFetched(path);
  if (!data) return html`<p class="note">${error}</p>`;
  const { tests, output } = data;
  const failures = (tests?.failures ?? []).map(({ name, file, line }) =>
    file ? `${name} (${file}${line ? `:${line}` : ""})` : name,
  );
  return html`
    <${Tests} title=${tr("Failing now")} tone="bad" names=${failures} />
    ${GROUPS.map(([field, tone, title]) => html`<${Tests} title=${title} tone=${tone} names=${tests?.[field]} />`)}
    ${output ? html`<${Markup} tag="pre" source=${output} />` : html`<p class="note">${tr("It printed nothing.")}</p>`}
  `;
}

function Tests({ title, tone, names }) {
  if (!names?.length) return null;
  return html`
    <h4 class=${tone}>${title}</h4>
    <ul class="tests">
      ${names.map((name) => html`<li>${name}</li>`)}
    </ul>
  `;
}
