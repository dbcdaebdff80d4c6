import { JobLinks } from "../jobs.js";
import { tr } from "../lib/language.js";
import { Button, html, Lines, Markup, memo, useChat, useMemo, useTicks } from "../lib/ui.js";
import { Diff } from "../review/diff.js";
import { Attempts } from "./attempts.js";
import { Call } from "./call.js";
import { Checks } from "./check.js";
import { Reply, Said } from "./messages.js";
import { Offers } from "./offers.js";
import { Moved, Receipt } from "./receipt.js";

const STRETCH = 50;
const VIEWS = {
  said: Said,
  reply: Reply,
  call: Call,
  output: Output,
  moved: Moved,
  receipt: Receipt,
  attempts: Attempts,
  checks: Checks,
  remarks: ({ item }) => html`<div class="remarks"><${Lines} lines=${item.lines} /></div>`,
};

const Item = memo((props) => html`<${VIEWS[props.item.kind]} ...${props} />`);

/** A run of items. The browser lays out an early one only when it comes into sight. */
function Stretch({ base, start, items }) {
  const views = items.map((item, index) => {
    const key = `${index}.${item.id ?? item.turn ?? ""}`;
    return html`<${Item} key=${key} item=${item} path="${base}/items/${start + index}" />`;
  });
  return html`<div>${views}</div>`;
}

export const Transcript = memo(({ items }) => {
  const { base, state } = useChat();
  const stretches = [];
  for (let start = 0; start < items.length; start += STRETCH) {
    stretches.push(html`<${Stretch} base=${base} start=${start} items=${items.slice(start, start + STRETCH)} />`);
  }
  const isEmpty = items.every((item) => item.kind === "remarks") && !state.busy;
  return html`
    <div class="transcript" role="log">
      <div class="stretches">${stretches}</div>
      ${isEmpty && html`<p class="welcome">${tr("What should we work on?")}</p>`}
      ${state.busy && !state.question && html`<${SignOfLife} items=${items} />`}
      ${state.is_elsewhere && html`<p class="note">${tr("This conversation is open in another handrail.")}</p>`}
      <${Offers} />
      <${Serving} />
      <${Queue} />
    </div>
  `;
});

function Output({ item, path }) {
  return html`
    ${item.command && html`<div class="said"><div class="bubble"><code>${item.command}</code></div></div>`}
    ${item.lines.length > 0 && html`<div class="output"><${Lines} lines=${item.lines} /></div>`}
    ${item.has_diff && html`<div class="boxed scrolls"><${Diff} path="${path}/diff?" /></div>`}
  `;
}

/** How long it has been since anything arrived. */
function SignOfLife({ items }) {
  useTicks(1000);
  const since = useMemo(() => Date.now(), [items]);
  const seconds = Math.round((Date.now() - since) / 1000);
  const text = seconds < 2 ? tr("Working") : tr("Working; nothing new for {seconds} s", { seconds });
  return html`<p class="standing working" aria-live="off">${text}</p>`;
}

/** The conversation's servers, for as long as they run. */
function Serving() {
  const { id, jobs } = useChat();
  const serving = jobs.filter(({ conversation, job }) => conversation === id && job.exit_code === null);
  return serving.map(
    ({ job, command }) => html`
      <div class="row serving" key=${job.id}>
        <span class="standing done">${tr("Running")}</span>
        <code>${command}</code>
        <${JobLinks} job=${job} />
      </div>
    `,
  );
}

function Queue() {
  const { state, act } = useChat();
  if (!state.queued.length) return null;
  return html`
    <div class="said queued">
      ${state.queued.map((text) => html`<div class="bubble">${text || tr("Attached picture")}</div>`)}
      <div class="row note">
        ${state.busy ? tr("Queued for the model's next step.") : tr("Queued, and sent with your next message.")}
        ${!state.busy && html`<${Button} class="small" onClick=${() => act("held")}>${tr("Send now")}<//>`}
      </div>
    </div>
  `;
}
