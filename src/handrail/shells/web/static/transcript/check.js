import { tr, tr_n } from "../lib/language.js";
import { useFetched } from "../lib/server.js";
import { Button, Fold, html, Lines, Markup, useState } from "../lib/ui.js";

const GROUPS = [
  ["fixed", "good", tr("Pass with this change, and fail without it")],
  ["broken", "bad", tr("Broken by this change")],
  ["already_failing", "dim", tr("Already failing")],
  ["silenced", "warning", tr("Fail on the new code, and no longer run")],
  ["rewritten", "warning", tr("Pass only with changed expectations")],
  ["pass_either_way", "warning", tr("New, and pass without the change too")],
  ["new_skipped", "warning", tr("New, and skipped")],
];
const OUTCOMES = { failed: ["bad", "✗"], skipped: ["dim", "–"], passed: ["good", "✓"] };

export function Checks({ item, path }) {
  return item.checks.map((lines, number) => html`<${Check} lines=${lines} path="${path}/checks/${number}" />`);
}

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
  const count = tests ? tests.passed + tests.failed + tests.skipped : 0;
  return html`
    <${Tests} title=${tr("Failing now")} tone="bad" names=${failures} />
    ${GROUPS.map(([field, tone, title]) => html`<${Tests} title=${title} tone=${tone} names=${tests?.[field]} />`)}
    ${count > 0 &&
    html`
      <${Fold} class="check all-tests" summary=${tr_n("The {n} test", "All {n} tests", count)}>
        <${AllTests} path="${path}/tests" />
      <//>
    `}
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

function AllTests({ path }) {
  const [search, setSearch] = useState("");
  return html`
    <input
      aria-label=${tr("Filter tests")}
      placeholder=${tr("Filter tests")}
      onInput=${(event) => setSearch(event.target.value.trim())}
    />
    <ul class="tests" tabindex="0">
      <${Part} key=${search} path="${path}?${new URLSearchParams({ search })}" part=${0} />
    </ul>
  `;
}

/** A few hundred tests, and a button that brings the next ones. */
function Part({ path, part }) {
  const { data, error } = useFetched(`${path}&part=${part}`);
  const [goesOn, setGoesOn] = useState(false);
  if (!data?.rows.length) return html`<li class="note">${data ? tr("Nothing matches.") : error}</li>`;
  const more = tr("Show more ({count} left)", { count: data.left });
  return [
    data.rows.map(([name, outcome]) => {
      const [tone, mark] = OUTCOMES[outcome];
      return html`<li><span class=${tone}>${mark}</span> ${name}</li>`;
    }),
    goesOn && html`<${Part} path=${path} part=${part + 1} />`,
    !goesOn && data.left > 0 && html`<li><${Button} class="small" onClick=${() => setGoesOn(true)}>${more}<//></li>`,
  ];
}
